# Made by "npm run generate".
openapi: 3.0.3
info:
  title: Usher
  version: 0.1.0
  description: A caller shows a client certificate, or else a token.
security:
  - {}
  - token: []
paths:
  /gameserverallocation:
    post:
      operationId: Allocate
      description: Picks a game server, marks it Allocated and returns its address.
      parameters:
        - name: idempotency-key
          in: header
          description: Every call with this key gets the same server.
          schema:
            type: string
        - name: usher-wait
          in: header
          description: How long to wait for a match.
          schema:
            type: string
            example: 30s
        - name: usher-strict
          in: header
          description: Skip servers on which an action would be clipped or skipped.
          schema:
            type: boolean
        - name: usher-node-selector
          in: header
          description: A label selector on the server's Node.
          schema:
            type: string
        - name: usher-prefer-newest
          in: header
          description: First take servers of the build that their Fleet is rolling to.
          schema:
            type: boolean
        - name: usher-confirm-within
          in: header
          description: Release the grant unless something confirms it in this time.
          schema:
            type: string
            example: 30s
        - name: usher-confirm-labels
          in: header
          description: The game confirms by making its labels match this selector.
          schema:
            type: string
        - name: usher-confirm-list
          in: header
          description: The game confirms each player by deleting their value from this list.
          schema:
            type: string
        - name: usher-reply-when
          in: header
          description: Reply only once the game has confirmed, and else try another server.
          schema:
            type: string
            enum:
              - confirmed
        - name: usher-clusters
          in: header
          description: Try only these clusters, in this order.
          schema:
            type: string
        - name: usher-pings
          in: header
          description: Each player's milliseconds by region; the nearest region comes first (repeatable).
          schema:
            type: string
        - name: usher-max-ping
          in: header
          description: Use no region with a worse ping, and the others by priority.
          schema:
            type: number
            minimum: 0
        - name: usher-first
          in: header
          description: No call with this key has been sent before, so the reply may come sooner.
          schema:
            type: boolean
        - name: usher-near
          in: header
          description: With usher-first, try the replica's own cluster first.
          schema:
            type: boolean
        - name: usher-retry
          in: header
          description: An earlier call with this key may have been granted.
          schema:
            type: boolean
        - name: usher-local
          in: header
          description: In a cluster set, keep to the replica's own cluster.
          schema:
            type: boolean
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/AllocationRequest"
      responses:
        "200":
          description: Done.
          headers:
            usher-cluster:
              description: The answering replica's cluster.
              schema:
                type: string
            usher-source-cluster:
              description: The cluster that the server is in.
              schema:
                type: string
            usher-repeat:
              description: '"true" if an earlier call with the same key made the grant.'
              schema:
                type: string
            usher-unrecorded:
              description: '"true" if something removed the record of the grant, so that its key does not hold.'
              schema:
                type: string
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/AllocationResponse"
        "400":
          description: The request is invalid, or asks for something that is turned off.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
        "401":
          description: The call has neither a client certificate nor a valid token.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
        "403":
          description: The client may not make this call in this namespace.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
        "409":
          description: The call kept losing races, or no game confirmed.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
        "429":
          description: No server matches.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
        "503":
          description: Usher cannot answer now. Repeat Allocate only with a key, or if usher-not-run is set.
          headers:
            usher-not-run:
              description: '"true" if nothing was done for the call.'
              schema:
                type: string
            retry-after:
              description: Seconds to wait, if the cluster is overloaded.
              schema:
                type: string
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
        default:
          description: Another error. After 504, the outcome is unknown.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
  /v1/grant:
    get:
      operationId: GetGrant
      description: Tells what an idempotency key holds, or NOT_FOUND. The grant is never given back afterwards.
      parameters:
        - name: namespace
          in: query
          required: true
          schema:
            type: string
        - name: idempotencyKey
          in: query
          required: true
          schema:
            type: string
        - name: gameServerName
          in: query
          required: false
          description: Optional. The key's grant on any other server is then "not found", and that answer comes at once.
          schema:
            type: string
        - name: multiClusterSetting.enabled
          in: query
          required: false
          schema:
            type: boolean
        - name: multiClusterSetting.policySelector.matchLabels
          in: query
          required: false
          schema:
            type: object
            additionalProperties:
              type: string
          style: deepObject
          explode: true
        - name: peek
          in: query
          required: false
          description: "For GetGrant: no player will be sent to the server, so change nothing. Searches between clusters set it."
          schema:
            type: boolean
        - name: usher-local
          in: header
          description: In a cluster set, keep to the replica's own cluster.
          schema:
            type: boolean
      responses:
        "200":
          description: Done.
          headers:
            usher-cluster:
              description: The answering replica's cluster.
              schema:
                type: string
            usher-source-cluster:
              description: The cluster that the server is in.
              schema:
                type: string
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Grant"
        "400":
          description: The request is invalid, or asks for something that is turned off.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
        "401":
          description: The call has neither a client certificate nor a valid token.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
        "403":
          description: The client may not make this call in this namespace.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
        "404":
          description: The key holds no grant.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
        "503":
          description: Usher cannot answer now. Repeat Allocate only with a key, or if usher-not-run is set.
          headers:
            usher-not-run:
              description: '"true" if nothing was done for the call.'
              schema:
                type: string
            retry-after:
              description: Seconds to wait, if the cluster is overloaded.
              schema:
                type: string
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
        default:
          description: Another error. After 504, the outcome is unknown.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
  /v1/confirm:
    post:
      operationId: Confirm
      description: Keeps a grant from lapsing, or answers NOT_FOUND.
      parameters:
        - name: usher-local
          in: header
          description: In a cluster set, keep to the replica's own cluster.
          schema:
            type: boolean
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/GrantRequest"
      responses:
        "200":
          description: Done.
          headers:
            usher-cluster:
              description: The answering replica's cluster.
              schema:
                type: string
            usher-source-cluster:
              description: The cluster that the server is in.
              schema:
                type: string
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Grant"
        "400":
          description: The request is invalid, or asks for something that is turned off.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
        "401":
          description: The call has neither a client certificate nor a valid token.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
        "403":
          description: The client may not make this call in this namespace.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
        "404":
          description: The key holds no grant.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
        "503":
          description: Usher cannot answer now. Repeat Allocate only with a key, or if usher-not-run is set.
          headers:
            usher-not-run:
              description: '"true" if nothing was done for the call.'
              schema:
                type: string
            retry-after:
              description: Seconds to wait, if the cluster is overloaded.
              schema:
                type: string
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
        default:
          description: Another error. After 504, the outcome is unknown.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
  /v1/release:
    post:
      operationId: Release
      description: Undoes a grant, and frees its key.
      parameters:
        - name: usher-local
          in: header
          description: In a cluster set, keep to the replica's own cluster.
          schema:
            type: boolean
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/ReleaseRequest"
      responses:
        "200":
          description: Done.
          headers:
            usher-cluster:
              description: The answering replica's cluster.
              schema:
                type: string
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ReleaseResponse"
        "400":
          description: The request is invalid, or asks for something that is turned off.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
        "401":
          description: The call has neither a client certificate nor a valid token.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
        "403":
          description: The client may not make this call in this namespace.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
        "503":
          description: Usher cannot answer now. Repeat Allocate only with a key, or if usher-not-run is set.
          headers:
            usher-not-run:
              description: '"true" if nothing was done for the call.'
              schema:
                type: string
            retry-after:
              description: Seconds to wait, if the cluster is overloaded.
              schema:
                type: string
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
        default:
          description: Another error. After 504, the outcome is unknown.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
  /v1/close:
    post:
      operationId: Close
      description: Stops servers of a replica's own cluster from matching any selector, or undoes that.
      parameters:
        - name: usher-local
          in: header
          description: In a cluster set, keep to the replica's own cluster.
          schema:
            type: boolean
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/CloseRequest"
      responses:
        "200":
          description: Done.
          headers:
            usher-cluster:
              description: The answering replica's cluster.
              schema:
                type: string
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/CloseResponse"
        "400":
          description: The request is invalid, or asks for something that is turned off.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
        "401":
          description: The call has neither a client certificate nor a valid token.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
        "403":
          description: The client may not make this call in this namespace.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
        "503":
          description: Usher cannot answer now. Repeat Allocate only with a key, or if usher-not-run is set.
          headers:
            usher-not-run:
              description: '"true" if nothing was done for the call.'
              schema:
                type: string
            retry-after:
              description: Seconds to wait, if the cluster is overloaded.
              schema:
                type: string
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
        default:
          description: Another error. After 504, the outcome is unknown.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
  /v1/servers:
    get:
      operationId: ListServers
      description: Lists servers by cluster and name. Changes nothing.
      parameters:
        - name: namespace
          in: query
          required: true
          schema:
            type: string
        - name: labelSelector
          in: query
          required: false
          description: In the syntax of kubectl --selector.
          schema:
            type: string
        - name: state
          in: query
          required: false
          description: A GameServer state, such as "Allocated".
          schema:
            type: string
        - name: list
          in: query
          required: false
          description: "These two go together: only servers whose list holds the value."
          schema:
            type: string
        - name: containsValue
          in: query
          required: false
          schema:
            type: string
        - name: allocatedBefore
          in: query
          required: false
          description: Only servers that were last allocated before this time, in RFC 3339.
          schema:
            type: string
        - name: pageSize
          in: query
          required: false
          description: 100 if unset, and 1,000 at most. A page of large servers may be shorter.
          schema:
            type: integer
            format: int32
        - name: pageToken
          in: query
          required: false
          schema:
            type: string
        - name: gameServerName
          in: query
          required: false
          description: Only this server, which then has its details.
          schema:
            type: string
        - name: nodeName
          in: query
          required: false
          description: Only servers on this Node.
          schema:
            type: string
        - name: usher-local
          in: header
          description: In a cluster set, keep to the replica's own cluster.
          schema:
            type: boolean
      responses:
        "200":
          description: Done.
          headers:
            usher-cluster:
              description: The answering replica's cluster.
              schema:
                type: string
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ListServersResponse"
        "400":
          description: The request is invalid, or asks for something that is turned off.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
        "401":
          description: The call has neither a client certificate nor a valid token.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
        "403":
          description: The client may not make this call in this namespace.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
        "503":
          description: Usher cannot answer now. Repeat Allocate only with a key, or if usher-not-run is set.
          headers:
            usher-not-run:
              description: '"true" if nothing was done for the call.'
              schema:
                type: string
            retry-after:
              description: Seconds to wait, if the cluster is overloaded.
              schema:
                type: string
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
        default:
          description: Another error. After 504, the outcome is unknown.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
  /v1/dry-run:
    post:
      operationId: DryRun
      description: Tells what Allocate would do. Changes nothing.
      parameters:
        - name: usher-strict
          in: header
          description: Skip servers on which an action would be clipped or skipped.
          schema:
            type: boolean
        - name: usher-node-selector
          in: header
          description: A label selector on the server's Node.
          schema:
            type: string
        - name: usher-prefer-newest
          in: header
          description: First take servers of the build that their Fleet is rolling to.
          schema:
            type: boolean
        - name: usher-clusters
          in: header
          description: Try only these clusters, in this order.
          schema:
            type: string
        - name: usher-pings
          in: header
          description: Each player's milliseconds by region; the nearest region comes first (repeatable).
          schema:
            type: string
        - name: usher-max-ping
          in: header
          description: Use no region with a worse ping, and the others by priority.
          schema:
            type: number
            minimum: 0
        - name: usher-local
          in: header
          description: In a cluster set, keep to the replica's own cluster.
          schema:
            type: boolean
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/AllocationRequest"
      responses:
        "200":
          description: Done.
          headers:
            usher-cluster:
              description: The answering replica's cluster.
              schema:
                type: string
            usher-source-cluster:
              description: The cluster that the server is in.
              schema:
                type: string
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/DryRunResponse"
        "400":
          description: The request is invalid, or asks for something that is turned off.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
        "401":
          description: The call has neither a client certificate nor a valid token.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
        "403":
          description: The client may not make this call in this namespace.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
        "503":
          description: Usher cannot answer now. Repeat Allocate only with a key, or if usher-not-run is set.
          headers:
            usher-not-run:
              description: '"true" if nothing was done for the call.'
              schema:
                type: string
            retry-after:
              description: Seconds to wait, if the cluster is overloaded.
              schema:
                type: string
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
        default:
          description: Another error. After 504, the outcome is unknown.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
  /v1/capacity:
    get:
      operationId: GetCapacity
      description: Counts servers by fleet and state. Changes nothing.
      parameters:
        - name: namespace
          in: query
          required: false
          description: Empty means every namespace that the caller may use.
          schema:
            type: string
        - name: usher-local
          in: header
          description: In a cluster set, keep to the replica's own cluster.
          schema:
            type: boolean
      responses:
        "200":
          description: Done.
          headers:
            usher-cluster:
              description: The answering replica's cluster.
              schema:
                type: string
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/GetCapacityResponse"
        "400":
          description: The request is invalid, or asks for something that is turned off.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
        "401":
          description: The call has neither a client certificate nor a valid token.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
        "403":
          description: The client may not make this call in this namespace.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
        "503":
          description: Usher cannot answer now. Repeat Allocate only with a key, or if usher-not-run is set.
          headers:
            usher-not-run:
              description: '"true" if nothing was done for the call.'
              schema:
                type: string
            retry-after:
              description: Seconds to wait, if the cluster is overloaded.
              schema:
                type: string
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
        default:
          description: Another error. After 504, the outcome is unknown.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
components:
  schemas:
    Error:
      type: object
      required:
        - code
        - message
        - details
      properties:
        code:
          type: integer
          format: int32
          description: The gRPC code.
        message:
          type: string
        details:
          type: array
          items:
            type: object
    LabelSelector:
      type: object
      properties:
        matchLabels:
          type: object
          additionalProperties:
            type: string
    MultiClusterSetting:
      type: object
      properties:
        enabled:
          type: boolean
        policySelector:
          oneOf:
            - $ref: "#/components/schemas/LabelSelector"
            - type: object
              nullable: true
              enum:
                - null
          description: Narrows the namespace's GameServerAllocationPolicy objects.
    CounterSelector:
      type: object
      description: Bounds are inclusive, and a maximum of 0 means none. Available is capacity minus count.
      properties:
        minCount:
          type: string
          format: int64
          pattern: ^-?[0-9]+$
        maxCount:
          type: string
          format: int64
          pattern: ^-?[0-9]+$
        minAvailable:
          type: string
          format: int64
          pattern: ^-?[0-9]+$
        maxAvailable:
          type: string
          format: int64
          pattern: ^-?[0-9]+$
    ListSelector:
      type: object
      description: Bounds are inclusive, and a maximum of 0 means none. Available is capacity minus length.
      properties:
        containsValue:
          type: string
        minAvailable:
          type: string
          format: int64
          pattern: ^-?[0-9]+$
        maxAvailable:
          type: string
          format: int64
          pattern: ^-?[0-9]+$
    LabelMatchExpressions:
      type: object
      properties:
        key:
          type: string
        operator:
          type: string
          enum:
            - In
            - NotIn
            - Exists
            - DoesNotExist
        values:
          type: array
          items:
            type: string
    GameServerSelector:
      type: object
      description: A server must pass every part.
      properties:
        matchLabels:
          type: object
          additionalProperties:
            type: string
        gameServerState:
          type: string
          enum:
            - READY
            - ALLOCATED
        counters:
          type: object
          additionalProperties:
            $ref: "#/components/schemas/CounterSelector"
        lists:
          type: object
          additionalProperties:
            $ref: "#/components/schemas/ListSelector"
        matchExpressions:
          type: array
          items:
            $ref: "#/components/schemas/LabelMatchExpressions"
    MetaPatch:
      type: object
      properties:
        labels:
          type: object
          additionalProperties:
            type: string
        annotations:
          type: object
          additionalProperties:
            type: string
    Priority:
      type: object
      description: Orders matches by what is available in a counter or list. Servers without the key come last.
      properties:
        type:
          type: string
          enum:
            - Counter
            - List
        key:
          type: string
        order:
          type: string
          enum:
            - Ascending
            - Descending
    CounterAction:
      type: object
      description: Capacity is set first. The count is then moved, and clipped to 0..capacity.
      properties:
        action:
          type: string
          description: '"Increment" or "Decrement". Goes together with amount.'
        amount:
          type: string
          format: int64
          pattern: ^-?[0-9]+$
        capacity:
          type: string
          format: int64
          pattern: ^-?[0-9]+$
    ListAction:
      type: object
      description: Capacity is set first, then values are added as far as they fit, then values are deleted.
      properties:
        addValues:
          type: array
          items:
            type: string
        capacity:
          type: string
          format: int64
          pattern: ^-?[0-9]+$
        deleteValues:
          type: array
          items:
            type: string
    AllocationRequest:
      type: object
      required:
        - namespace
      properties:
        namespace:
          type: string
          description: Required.
        multiClusterSetting:
          oneOf:
            - $ref: "#/components/schemas/MultiClusterSetting"
            - type: object
              nullable: true
              enum:
                - null
        requiredGameServerSelector:
          oneOf:
            - $ref: "#/components/schemas/GameServerSelector"
            - type: object
              nullable: true
              enum:
                - null
          description: Tried last, and only when gameServerSelectors is empty.
          deprecated: true
        preferredGameServerSelectors:
          type: array
          items:
            $ref: "#/components/schemas/GameServerSelector"
          description: Tried first, and only when gameServerSelectors is empty.
          deprecated: true
        scheduling:
          type: string
          enum:
            - Packed
            - Distributed
        metaPatch:
          oneOf:
            - $ref: "#/components/schemas/MetaPatch"
            - type: object
              nullable: true
              enum:
                - null
          description: Used when metadata is absent.
          deprecated: true
        metadata:
          oneOf:
            - $ref: "#/components/schemas/MetaPatch"
            - type: object
              nullable: true
              enum:
                - null
          description: Merged into the chosen server.
        gameServerSelectors:
          type: array
          items:
            $ref: "#/components/schemas/GameServerSelector"
          description: The first one with any match wins.
        priorities:
          type: array
          items:
            $ref: "#/components/schemas/Priority"
        counters:
          type: object
          additionalProperties:
            $ref: "#/components/schemas/CounterAction"
          description: Applied to the chosen server, by counter name.
        lists:
          type: object
          additionalProperties:
            $ref: "#/components/schemas/ListAction"
          description: Applied to the chosen server, by list name.
    GameServerStatusPort:
      type: object
      properties:
        name:
          type: string
        port:
          type: integer
          format: int32
    GameServerMetadata:
      type: object
      properties:
        labels:
          type: object
          additionalProperties:
            type: string
        annotations:
          type: object
          additionalProperties:
            type: string
    GameServerStatusAddress:
      type: object
      properties:
        type:
          type: string
        address:
          type: string
    CounterStatus:
      type: object
      properties:
        count:
          type: string
          format: int64
          pattern: ^-?[0-9]+$
        capacity:
          type: string
          format: int64
          pattern: ^-?[0-9]+$
    ListStatus:
      type: object
      properties:
        values:
          type: array
          items:
            type: string
        capacity:
          type: string
          format: int64
          pattern: ^-?[0-9]+$
    AllocationResponse:
      type: object
      description: The server as this call left it.
      properties:
        gameServerName:
          type: string
        ports:
          type: array
          items:
            $ref: "#/components/schemas/GameServerStatusPort"
        address:
          type: string
        nodeName:
          type: string
        source:
          type: string
          description: '"local", or the host:port of the cluster that answered.'
        metadata:
          oneOf:
            - $ref: "#/components/schemas/GameServerMetadata"
            - type: object
              nullable: true
              enum:
                - null
        addresses:
          type: array
          items:
            $ref: "#/components/schemas/GameServerStatusAddress"
        counters:
          type: object
          additionalProperties:
            $ref: "#/components/schemas/CounterStatus"
        lists:
          type: object
          additionalProperties:
            $ref: "#/components/schemas/ListStatus"
    Grant:
      type: object
      description: Times are in RFC 3339, and empty where there is none.
      properties:
        allocation:
          oneOf:
            - $ref: "#/components/schemas/AllocationResponse"
            - type: object
              nullable: true
              enum:
                - null
          description: The server as it is now.
        state:
          type: string
          enum:
            - CONFIRMED
            - PENDING
        grantedAt:
          type: string
        lapsesAt:
          type: string
          description: The deadline of a pending grant.
        client:
          type: string
          description: The name of the client that it was made for, or else that client's address.
        lapsedValues:
          type: array
          items:
            type: string
          description: The values of the confirm list that lapsed while other players arrived. Those players have no seat.
        lapsedCount:
          type: integer
          format: int32
          description: How many those were. It is above the length of lapsedValues only if the server had no room to record them.
    GrantRequest:
      type: object
      required:
        - namespace
        - idempotencyKey
      properties:
        namespace:
          type: string
        idempotencyKey:
          type: string
        gameServerName:
          type: string
          description: Optional. The key's grant on any other server is then "not found", and that answer comes at once.
        multiClusterSetting:
          oneOf:
            - $ref: "#/components/schemas/MultiClusterSetting"
            - type: object
              nullable: true
              enum:
                - null
          description: If enabled, every cluster of the namespace's policies is asked.
        peek:
          type: boolean
          description: "For GetGrant: no player will be sent to the server, so change nothing. Searches between clusters set it."
    ReleaseRequest:
      type: object
      required:
        - namespace
        - idempotencyKey
      properties:
        namespace:
          type: string
        idempotencyKey:
          type: string
        gameServerName:
          type: string
        multiClusterSetting:
          oneOf:
            - $ref: "#/components/schemas/MultiClusterSetting"
            - type: object
              nullable: true
              enum:
                - null
        keepServer:
          type: boolean
          description: Leave the server Allocated for the rest of this match, even if nobody is left on it.
    ReleaseResponse:
      type: object
      properties:
        outcome:
          type: string
          enum:
            - NOT_FOUND
            - SHUT_DOWN
            - RETURNED
        kept:
          type: array
          items:
            type: string
          description: What could not be undone, and why.
        gameServerName:
          type: string
        endsAt:
          type: string
          description: When the server ends if it stays empty, in RFC 3339. Empty if it stays.
    CloseRequest:
      type: object
      required:
        - namespace
      properties:
        namespace:
          type: string
        gameServerName:
          type: string
          description: One of these two.
        nodeName:
          type: string
          description: Means the servers that are on it now.
        undo:
          type: boolean
          description: Open them again.
    CloseResponse:
      type: object
      properties:
        gameServerNames:
          type: array
          items:
            type: string
          description: Empty if there is no such server.
    PendingGrant:
      type: object
      properties:
        grantedAt:
          type: string
        lapsesAt:
          type: string
        client:
          type: string
    KeyedGrant:
      type: object
      properties:
        keyHash:
          type: string
          description: As in the log. The key itself is not stored.
        client:
          type: string
        grantedAt:
          type: string
        lapsesAt:
          type: string
          description: Empty unless it is pending.
    ServerDetails:
      type: object
      properties:
        openedBy:
          type: string
          description: The client that took it from Ready through Usher, and when. Empty if that is not recorded.
        openedAt:
          type: string
        standingGrants:
          type: integer
          format: int32
          description: With and without keys. It is -1 unless Usher took the server from Ready.
        keyedGrants:
          type: array
          items:
            $ref: "#/components/schemas/KeyedGrant"
        emptiness:
          type: string
          description: 'For an Allocated server: "empty", "occupied" or "unknown".'
        whyKept:
          type: string
          description: Why an Allocated server does not end, in words. Empty if it is about to.
        oldBuild:
          type: boolean
          description: Its Fleet is rolling to another build.
    Server:
      type: object
      properties:
        gameServerName:
          type: string
        state:
          type: string
        deleting:
          type: boolean
        address:
          type: string
        addresses:
          type: array
          items:
            $ref: "#/components/schemas/GameServerStatusAddress"
        ports:
          type: array
          items:
            $ref: "#/components/schemas/GameServerStatusPort"
        nodeName:
          type: string
        metadata:
          oneOf:
            - $ref: "#/components/schemas/GameServerMetadata"
            - type: object
              nullable: true
              enum:
                - null
        counters:
          type: object
          additionalProperties:
            $ref: "#/components/schemas/CounterStatus"
        lists:
          type: object
          additionalProperties:
            $ref: "#/components/schemas/ListStatus"
        lastAllocatedAt:
          type: string
          description: Empty if it has never been allocated.
        pendingGrants:
          type: array
          items:
            $ref: "#/components/schemas/PendingGrant"
        cluster:
          type: string
        closed:
          type: boolean
          description: It matches no selector.
        emptySince:
          type: string
          description: Since when the answering replica has seen it empty. Times are in RFC 3339, and empty where there is none.
        endsAt:
          type: string
          description: When it ends if it stays empty.
        keptBecause:
          type: string
          description: Why a server that is empty, or may be, does not end, such as "never_counted".
        details:
          oneOf:
            - $ref: "#/components/schemas/ServerDetails"
            - type: object
              nullable: true
              enum:
                - null
          description: Set if the request names the server.
    Unanswered:
      type: object
      description: A cluster of the set that had to be left out.
      properties:
        cluster:
          type: string
        cause:
          type: string
    ListServersResponse:
      type: object
      properties:
        servers:
          type: array
          items:
            $ref: "#/components/schemas/Server"
        nextPageToken:
          type: string
          description: Empty on the last page.
        unanswered:
          type: array
          items:
            $ref: "#/components/schemas/Unanswered"
    Shortfall:
      type: object
      properties:
        selector:
          type: string
          description: The request field, such as "gameServerSelectors[0]".
        matchedLabels:
          type: integer
          format: int32
        ruledOut:
          type: object
          additionalProperties:
            type: integer
            format: int32
          description: Those servers, by what ruled them out.
    DryRunResponse:
      type: object
      properties:
        allocation:
          oneOf:
            - $ref: "#/components/schemas/AllocationResponse"
            - type: object
              nullable: true
              enum:
                - null
          description: Absent when nothing matches.
        selector:
          type: string
          description: The request field of the selector that matched.
        shortfalls:
          type: array
          items:
            $ref: "#/components/schemas/Shortfall"
          description: The selectors that were tried and had no match.
        unanswered:
          type: array
          items:
            $ref: "#/components/schemas/Unanswered"
    FleetDemand:
      type: object
      properties:
        perSecond:
          type: number
          format: double
          description: Servers that are taken or wanted.
        waiting:
          type: number
          format: double
          description: Servers for the callers that wait or keep asking.
        startUpSeconds:
          type: number
          format: double
          description: How long its slower servers take to become Ready.
        size:
          type: integer
          format: int32
          description: The webhook's last answer.
        reason:
          type: string
          description: "What set it: demand, maximum, minimum, shrinking or held."
        askedSecondsAgo:
          type: number
          format: double
          description: More than the FleetAutoscaler's sync interval means that Agones no longer gets an answer.
    FleetCapacity:
      type: object
      properties:
        namespace:
          type: string
        fleet:
          type: string
          description: Empty for servers that belong to no fleet.
        states:
          type: object
          additionalProperties:
            type: integer
            format: int32
          description: Servers by state. Those being deleted count as "Deleting", and Ready ones that are closed as "Closed".
        cluster:
          type: string
        draining:
          type: boolean
          description: Its cluster opens no Ready server.
        demand:
          oneOf:
            - $ref: "#/components/schemas/FleetDemand"
            - type: object
              nullable: true
              enum:
                - null
          description: Set if Usher's autoscaler webhook sizes it.
        freeSeats:
          type: object
          additionalProperties:
            type: number
            format: double
          description: The room on its open, Allocated servers, by the name of a counter or list.
    Peer:
      type: object
      description: One endpoint of another cluster, as this replica sees it.
      properties:
        namespace:
          type: string
        policy:
          type: string
        cluster:
          type: string
        endpoint:
          type: string
        state:
          type: string
          description: '"connecting", "up", "down" or "broken".'
        cause:
          type: string
          description: Why it is down or broken.
    ClusterPlace:
      type: object
      description: A cluster's CLUSTER_REGION and CLUSTER_PRIORITY.
      properties:
        name:
          type: string
        region:
          type: string
        priority:
          type: integer
          format: int32
    GetCapacityResponse:
      type: object
      properties:
        fleets:
          type: array
          items:
            $ref: "#/components/schemas/FleetCapacity"
        peers:
          type: array
          items:
            $ref: "#/components/schemas/Peer"
        unanswered:
          type: array
          items:
            $ref: "#/components/schemas/Unanswered"
        clusters:
          type: array
          items:
            $ref: "#/components/schemas/ClusterPlace"
          description: Those of the cluster set. Empty without one.
  securitySchemes:
    token:
      type: http
      scheme: bearer
