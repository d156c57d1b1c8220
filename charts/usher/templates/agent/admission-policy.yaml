{{- if and .Values.agent.enabled (dig "createAdmissionPolicy" true .Values.agent) }}
{{- $account := include "usher.agent" . }}
{{- $name := printf "%s-%s" $account .Release.Namespace }}
{{- $metadata := include "usher.metadata" (dict "root" . "component" "agent" "name" $name "clusterWide" true) }}
# A role cannot limit an agent to its Node. Its Pod's token names that Node.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ $metadata }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - { apiGroups: [agones.dev], apiVersions: ['*'], operations: [UPDATE], resources: [gameservers] }
  matchConditions:
    - name: is-the-agent
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:{{ $account }}'
  variables:
    - name: own
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'][?0].orValue('')
    - name: before
      expression: oldObject.?status.?nodeName.orValue('')
    - name: after
      expression: object.?status.?nodeName.orValue('')
  validations:
    - expression: variables.own != ''
      reason: Forbidden
      message: the agent's token is not bound to a Pod on a Node
    # A new server has no Node until its agent, or the Agones controller, writes one.
    - expression: >-
        (variables.before == '' || variables.before == variables.own)
        && (variables.after == variables.before || variables.after == variables.own)
      reason: Forbidden
      message: an agent may change only the GameServers of its own Node
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ $metadata }}
spec:
  policyName: {{ quote $name }}
  validationActions: [Deny]
{{- end }}
