import type { FurtherClient } from '../../issuer/issuer.js';
import { isNamespace } from '../../model/labels.js';
import { CLUSTER_SETTINGS, PROCESS_SETTINGS } from './server-settings.js';
import {
  boolean,
  certificateNames,
  namespaces,
  positiveDuration,
  text,
  type Kind,
  type SettingsOf,
} from './settings.js';

const secret = text('secret');

const clients: Kind<FurtherClient[]> = {
  placeholder: 'a,b:namespace',
  hint: 'names with commas between them, each followed by :NAMESPACE for every copy',
  parse(value) {
    const all = value.split(',').map((each) => each.trim().split(':'));
    if (!all.flat().every(isNamespace)) return undefined;
    return all.map(([name = '', ...copyNamespaces]) => ({ name, copyNamespaces }));
  },
};

export const ISSUER_SETTINGS = {
  ...PROCESS_SETTINGS,
  ...CLUSTER_SETTINGS,
  POD_NAMESPACE: { kind: text('name'), default: 'default', help: 'where the Secrets are' },
  CA_SECRET: { kind: secret, default: 'usher-allocator-ca', help: 'holds the CA' },
  OWNS_CA: { kind: boolean, default: 'true', help: 'make that CA if it is missing, and renew it' },
  SERVER_SECRET: { kind: secret, default: 'usher-allocator-tls', help: "holds the server's certificate" },
  SERVER_NAMES: { kind: certificateNames, help: 'what that certificate covers; if unset, it is only read' },
  CLIENT_SECRET: { kind: secret, help: 'gets a client certificate, and the ca.crt that verifies the server' },
  CLIENT_SOURCE_SECRET: { kind: secret, help: 'take that certificate from here, and issue nothing' },
  PEER_SECRET: { kind: secret, help: "gets the client certificate of a cluster set's Pods; it is never copied" },
  PEER_NAME: { kind: text('name'), default: 'usher-peer', help: "that certificate's common name" },
  COPY_NAMESPACES: { kind: namespaces, help: 'further namespaces that get a copy of CLIENT_SECRET' },
  FURTHER_CLIENTS: { kind: clients, help: 'each gets the Secret CLIENT_SECRET-NAME, and its own copies' },
  COPY_OWNER_ROLE: { kind: text('name'), help: 'a Role beside each copy, which is deleted with it' },
  CONTROL_PLANE_NAMES: {
    kind: certificateNames,
    help: 'what the certificate for calls from the control plane covers; if unset, there is none',
  },
  CONTROL_PLANE_SECRET: { kind: secret, default: 'usher-control-plane-tls', help: 'holds that certificate' },
  CONTROL_PLANE_CA_SECRET: { kind: secret, default: 'usher-control-plane-ca', help: 'holds a CA for it alone' },
  APISERVICE_BACKEND: { kind: text('name'), help: 'point the APIService v1.allocation.agones.dev at this Service' },
  APISERVICE_DEPLOYMENT: { kind: text('name'), default: 'usher-allocator', help: 'wait for its Pods first' },
  APISERVICE_OWNER_ROLE: { kind: text('name'), help: 'a ClusterRole; the APIService is deleted with it' },
  CHECK_INTERVAL: { kind: positiveDuration, default: '10s', help: 'time between looks at the Secrets' },
};

export type IssuerSettings = SettingsOf<typeof ISSUER_SETTINGS>;
