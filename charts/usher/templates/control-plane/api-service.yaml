{{- /* The issuer writes the APIService itself, once the Pods are ready. These are the checks and the rights for it. */}}
{{- if include "usher.hasApiService" . }}
{{- $a := .Values.allocator }}
{{- $apiService := "v1.allocation.agones.dev" }}
{{- $own := printf "%s/%s" .Release.Namespace (include "usher.controlPlaneService" .) }}
{{- with lookup "apiregistration.k8s.io/v1" "APIService" "" $apiService }}
{{- $holder := "the API server itself" }}
{{- with .spec.service }}{{ $holder = printf "%s/%s" .namespace .name }}{{ end }}
{{- $marks := dig "metadata" "annotations" dict . }}
{{- /* After a hand-over that failed, the values are mended first, and the issuer waits for a new consent. */}}
{{- if not (or (has $own (list $holder (get $marks "usher.dev/hand-over-to"))) (hasKey $marks "usher.dev/hand-over-failed")) }}
{{- fail (printf "allocator.apiService.enabled is true, but the APIService %s leads to %s, so Agones or another release still answers GameServerAllocations. Set it to false, or follow docs/migrating.md, which begins with: kubectl annotate --overwrite apiservice %s usher.dev/hand-over-to=%s" $apiService $holder $apiService $own) }}
{{- end }}
{{- end }}
{{- if and (eq (toString $a.replicas) "0") (not $a.autoscaling.enabled) }}
{{- fail "allocator.replicas=0 would leave the APIService without Pods, and then no namespace can finish being deleted. Set allocator.apiService.enabled=false too." }}
{{- end }}

{{- /* This ClusterRole owns the APIService, so whatever deletes or prunes the one deletes the other. */}}
{{- $name := include "usher.apiServiceRole" . }}
{{- $role := printf "%s-%s" $name .Release.Namespace }}
{{- if .Values.rbac.create }}
{{- /* Some clusters let only those who may delete an object give it an owner. */}}
{{- $rules := list
  (set (include "usher.rule" (list "apiregistration.k8s.io" "apiservices" "get" "create" "patch" "delete") | fromJson) "resourceNames" (list $apiService))
  (set (include "usher.rule" (list "rbac.authorization.k8s.io" "clusterroles" "get") | fromJson) "resourceNames" (list $role)) }}
{{- include "usher.grant" (dict "root" . "component" "issuer" "name" $name "account" (include "usher.issuer" .) "rules" $rules) }}
{{- /* For the API server's client certificate. It is in kube-system, but Kustomize would move a RoleBinding from there. */}}
{{- $rule := set (include "usher.rule" (list "" "configmaps" "list" "watch") | fromJson) "resourceNames" (list "extension-apiserver-authentication") }}
{{- include "usher.grant" (dict "root" . "name" (printf "%s-aggregator" (include "usher.fullname" .)) "account" (include "usher.serviceAccountName" .) "rules" (list $rule)) }}
{{- else }}
# It grants nothing, and only owns the APIService.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "usher.metadata" (dict "root" . "component" "issuer" "name" $role "clusterWide" true) }}
{{- end }}
{{- end }}
