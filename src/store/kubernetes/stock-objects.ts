// Kubernetes' own objects, as the API server sends them.
import type * as library from '@kubernetes/client-node';

/** The library declares classes with dates. Parsed JSON has neither. */
type Json<T> = T extends Date ? string : T extends object ? { [Key in keyof T]: Json<T[Key]> } : T;

export type V1APIGroupList = Json<library.V1APIGroupList>;
export type V1APIResourceList = Json<library.V1APIResourceList>;
export type V1ConfigMap = Json<library.V1ConfigMap>;
export type V1DaemonSet = Json<library.V1DaemonSet>;
export type V1Deployment = Json<library.V1Deployment>;
export type V1FlowSchema = Json<library.V1FlowSchema>;
export type V1NodeList = Json<library.V1NodeList>;
export type V1Pod = Json<library.V1Pod>;
export type V1PodSpec = Json<library.V1PodSpec>;
export type V1PriorityLevelConfiguration = Json<library.V1PriorityLevelConfiguration>;
export type V1ResourceAttributes = Json<library.V1ResourceAttributes>;
export type V1Secret = Json<library.V1Secret>;
export type V1SelfSubjectAccessReview = Json<library.V1SelfSubjectAccessReview>;
export type V1Service = Json<library.V1Service>;
