{{/*
The cluster set, as JSON that is empty without one:
  addresses: for CLUSTER_SET
  dns, ips: their hosts, for the server certificate
  peerName: the common name of a peer
  peerPort: the port that admits only peers, or 0
*/}}
{{- define "usher.clusterSet" -}}
{{- $a := .Values.allocator -}}
{{- /* --reuse-values from an older chart has no such block. */ -}}
{{- $given := $a.clusterSet | default dict -}}
{{- $isHeadless := eq ($a.service.clusterIP | default "") "None" -}}
{{- $isImplied := or $given.addresses (and $a.serviceExport.enabled $isHeadless) -}}
{{- $set := dict -}}
{{- range $a.env -}}
{{- if has .name (list "CLUSTER_SET" "CLUSTER_SET_PEER_NAME" "CLUSTER_SET_PEER_PORT") -}}
{{- fail (printf "allocator.env: %s would not reach the certificates or the Service. Set it under allocator.clusterSet." .name) -}}
{{- end -}}
{{- end -}}
{{- if kindIs "bool" $given.enabled | ternary $given.enabled $isImplied -}}
{{- if not $a.service.grpc.enabled -}}
{{- fail "The Pods of a cluster set call each other over gRPC. Set allocator.service.grpc.enabled=true, or allocator.clusterSet.enabled=false." -}}
{{- else if not (or $given.addresses $a.serviceExport.enabled) -}}
{{- fail "allocator.clusterSet.enabled is true, but nothing leads to the other clusters. Set allocator.serviceExport.enabled or allocator.clusterSet.addresses." -}}
{{- end -}}
{{- $addresses := $given.addresses | default (list (include "usher.clustersetHost" .)) -}}
{{- $isGlobal := eq (get ($a.service.annotations | default dict) "service.cilium.io/global") "true" -}}
{{- $spanning := $isGlobal | ternary (include "usher.serviceHosts" . | fromJsonArray) (list (include "usher.clustersetHost" .)) -}}
{{- $dns := list -}}
{{- $ips := list -}}
{{- range $addresses -}}
{{- $host := regexReplaceAll ":[1-9][0-9]{0,4}$" (lower .) "" | trimSuffix "." -}}
{{- if gt (regexFind ":[0-9]+$" . | trimPrefix ":" | int) 65535 -}}
{{- fail (printf "allocator.clusterSet.addresses: the port of %q is over 65535." .) -}}
{{- else if regexMatch "^[0-9]{1,3}(\\.[0-9]{1,3}){3}$|^\\[[0-9a-f:]+\\]$" $host -}}
{{- $ips = append $ips (trimAll "[]" $host) -}}
{{- else if or (regexMatch "^[0-9.]+$" $host) (not (regexMatch "^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$" $host)) -}}
{{- fail (printf "allocator.clusterSet.addresses: %q is not host or host:port." .) -}}
{{- else if and (has $host $spanning) (not $isHeadless) -}}
{{- fail (printf "allocator.clusterSet: the Service is not headless, so %s is one IP address for several clusters, and a Pod could not choose among them. Set allocator.service.clusterIP=None." $host) -}}
{{- else -}}
{{- $dns = append $dns $host -}}
{{- end -}}
{{- end -}}
{{- $set = dict "addresses" $addresses "dns" $dns "ips" $ips "peerName" ($given.peerName | default "usher-peer") "peerPort" (int $given.peerPort) -}}
{{- if and $set.peerPort (or $a.disableTLS $a.disableMTLS) -}}
{{- fail "allocator.clusterSet.peerPort needs mTLS to tell who is a peer, but allocator.disableTLS or allocator.disableMTLS is true." -}}
{{- end -}}
{{- if eq $set.peerName "matchmaker" -}}
{{- fail "allocator.clusterSet.peerName=matchmaker is the name of the chart's client, which could then act as any caller. Choose another." -}}
{{- end -}}
{{- end -}}
{{ toJson $set }}
{{- end -}}

{{/*
What a Pod calls the other clusters with, as JSON that is empty if it needs nothing:
  volume: the source of the volume for CLUSTER_SET_TLS_DIR
  issuedBy: generated or certManager, if the chart issues a certificate
  secret: where that certificate goes
*/}}
{{- define "usher.peer" -}}
{{- $a := .Values.allocator -}}
{{- $set := include "usher.clusterSet" . | fromJson -}}
{{- $peer := dict -}}
{{- if and $set (not $a.disableTLS) -}}
{{- $tls := include "usher.tls" . | fromJson -}}
{{- $own := ($a.clusterSet | default dict).existingSecret -}}
{{- $secret := printf "%s-peer" (include "usher.allocator" .) -}}
{{- $onlyCa := list (dict "key" "ca.crt" "path" "ca.crt") -}}
{{- $off := "To go without a set, set allocator.clusterSet.enabled=false." -}}
{{- $hasSharedIssuer := and (eq $tls.server "certManager") $a.tls.certManager.issuerRef -}}
{{- if and $own $a.disableMTLS -}}
{{- $peer = dict "volume" (dict "secret" (dict "secretName" $own "items" $onlyCa)) -}}
{{- else if $own -}}
{{- $peer = dict "volume" (dict "secret" (dict "secretName" $own)) -}}
{{- else if and $a.disableMTLS (has $tls.server (list "inline" "existing")) -}}
{{- fail (printf "The cluster set must verify the other clusters' server certificates. Set allocator.clusterSet.existingSecret to a Secret with their ca.crt. %s" $off) -}}
{{- else if and (not $a.disableMTLS) (eq $tls.client "none") -}}
{{- /* Trusting the CA for the peer's sake would admit every other client that it has signed for. */ -}}
{{- fail (printf "The cluster set needs a client certificate, and with these values the chart issues none. Set allocator.clusterSet.existingSecret to a Secret with tls.crt and tls.key for the common name %s, and the ca.crt of the servers. %s" $set.peerName $off) -}}
{{- else if not (or $a.tls.existingCASecret (and $a.disableMTLS $hasSharedIssuer)) -}}
{{- fail (printf "The clusters of a set would each make a CA, and refuse one another. Give all clusters one CA, with allocator.tls.existingCASecret. docs/clusters.md has the steps. %s" $off) -}}
{{- else if $a.disableMTLS -}}
{{- $peer = dict "volume" (dict "secret" (dict "secretName" $tls.serverSecret "items" $onlyCa)) -}}
{{- else if eq $tls.server "certManager" -}}
{{- /* cert-manager's ca.crt is a certificate's own CA, and the server may have another than the peer. */ -}}
{{- $pair := list (dict "key" "tls.crt" "path" "tls.crt") (dict "key" "tls.key" "path" "tls.key") -}}
{{- $sources := list (dict "secret" (dict "name" $secret "items" $pair)) (dict "secret" (dict "name" $tls.serverSecret "items" $onlyCa)) -}}
{{- $peer = dict "issuedBy" "certManager" "secret" $secret "volume" (dict "projected" (dict "sources" $sources)) -}}
{{- else -}}
{{- $peer = dict "issuedBy" "generated" "secret" $secret "volume" (dict "secret" (dict "secretName" $secret)) -}}
{{- end -}}
{{- /* In a list, one address is this cluster's. An IP address cannot be looked for. */ -}}
{{- if and (not $set.ips) (include "usher.lacksNames" (list . $set.dns)) -}}
{{- fail (printf "allocator.clusterSet: the server certificate does not cover %s, so the other clusters could not verify it. Issue it again with that name." (join " or " $set.dns)) -}}
{{- end -}}
{{- end -}}
{{ toJson $peer }}
{{- end -}}
