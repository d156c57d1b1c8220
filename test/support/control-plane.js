// A real etcd and kube-apiserver on loopback, with a CA of their own.
import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import https from 'node:https';
import path from 'node:path';
import { parseAllDocuments } from 'yaml';
import { serversPath } from '../../dist/store/kubernetes/game-server-json.js';
import { findTool } from '../../scripts/tools.js';
import { etcdAt } from './etcd.js';
import { serverObject } from './fleet.js';
import { chartRights } from './helm.js';
import { send } from './http.js';
import { caWithSharedKey, createPki } from './pki.js';
import { freePort, inTurn, launch, ROOT, tempDir, times, until, untilRunning, writeFiles } from './processes.js';

const RBAC = '/apis/rbac.authorization.k8s.io/v1';
const MOST_SERVERS_CREATED_SINGLY = 20;
const READ = ['get', 'list', 'watch'];
export const AGGREGATOR = 'front-proxy';
export const OWN_CRDS = ['gameserver', 'policy'].map((name) => path.join(ROOT, `charts/usher/files/${name}-crd.yaml`));

/** What the Agones chart lets its allocator do. */
export const AGONES_ROLE = {
  rules: [
    { apiGroups: [''], resources: ['events'], verbs: ['create', 'patch'] },
    { apiGroups: [''], resources: ['nodes', 'secrets'], verbs: READ },
    { apiGroups: ['agones.dev'], resources: ['gameservers'], verbs: [...READ, 'update', 'patch'] },
    { apiGroups: ['multicluster.agones.dev'], resources: ['gameserverallocationpolicies'], verbs: READ },
  ],
};

const MATCHMAKER_ROLE = {
  rules: [{ apiGroups: ['allocation.agones.dev'], resources: ['gameserverallocations'], verbs: ['create', 'get'] }],
};

class ControlPlane {
  #agent;
  #namespaces = new Map(['default', 'kube-system'].map((name) => [name, Promise.resolve()]));
  #etcdPeerUrl;
  #tokens = new Map();

  /** With `running`, it is a handle on one that another process started. */
  constructor({
    ca = caWithSharedKey('cluster'),
    aggregatorCa = caWithSharedKey('aggregator'),
    adminToken = randomUUID(),
    ...running
  } = {}) {
    Object.assign(this, running, { adminToken, pki: createPki([], ca), aggregatorPki: createPki([], aggregatorCa) });
    this.#agent = new https.Agent({ ca: this.pki.ca.cert, keepAlive: true });
  }

  async start(crdFiles, flags) {
    [this.etcdUrl, this.#etcdPeerUrl] = [await freePort(), await freePort()].map((port) => `http://127.0.0.1:${port}`);
    this.port = await freePort();
    const aggregator = this.aggregatorPki.issueClient(AGGREGATOR);
    const files = {
      'aggregator-ca': aggregator.ca,
      'aggregator-crt': aggregator.cert,
      'aggregator-key': aggregator.key,
      crt: this.pki.server.cert,
      key: this.pki.server.key,
      tokens: `${this.adminToken},admin,1,system:masters\n`,
    };
    this.dir = writeFiles(files, tempDir(fs.existsSync('/dev/shm') ? '/dev/shm' : undefined));
    this.#startEtcd();
    await this.startApiServer(flags);
    const documents = crdFiles.flatMap((file) =>
      parseAllDocuments(fs.readFileSync(file, 'utf8')).flatMap((each) => each.toJS()),
    );
    for (const crd of documents.filter((each) => each?.kind === 'CustomResourceDefinition')) await this.addCrd(crd);
    return this;
  }

  #startEtcd() {
    const [client, peer] = [this.etcdUrl, this.#etcdPeerUrl];
    this.etcd = launch(findTool('etcd'), [
      `--data-dir=${this.dir}/etcd`,
      `--listen-client-urls=${client}`,
      `--advertise-client-urls=${client}`,
      `--listen-peer-urls=${peer}`,
      `--initial-advertise-peer-urls=${peer}`,
      `--initial-cluster=default=${peer}`,
      '--quota-backend-bytes=8000000000',
    ]);
  }

  async startApiServer(flags) {
    this.apiServer = await this.launchApiServer(this.port, flags);
  }

  async launchApiServer(port, flags = []) {
    const child = launch(findTool('kube-apiserver'), [
      `--etcd-servers=${this.etcdUrl}`,
      '--bind-address=127.0.0.1',
      '--advertise-address=127.0.0.1',
      `--secure-port=${port}`,
      '--endpoint-reconciler-type=none',
      `--tls-cert-file=${this.dir}/crt`,
      `--tls-private-key-file=${this.dir}/key`,
      `--token-auth-file=${this.dir}/tokens`,
      '--authorization-mode=RBAC',
      '--service-account-issuer=https://127.0.0.1',
      `--service-account-key-file=${this.dir}/crt`,
      `--service-account-signing-key-file=${this.dir}/key`,
      '--service-cluster-ip-range=192.0.2.0/24',
      `--requestheader-client-ca-file=${this.dir}/aggregator-ca`,
      `--requestheader-allowed-names=${AGGREGATOR}`,
      '--requestheader-username-headers=X-Remote-User',
      `--proxy-client-cert-file=${this.dir}/aggregator-crt`,
      `--proxy-client-key-file=${this.dir}/aggregator-key`,
      ...flags,
      // No controller runs here to create each namespace's default ServiceAccount.
      '--disable-admission-plugins=ServiceAccount',
    ]);
    await untilRunning(
      child,
      'kube-apiserver',
      async () => (await this.api('GET', '/readyz', undefined, port)).status === 200,
    );
    return child;
  }

  /** A borrowed one goes on running. */
  async stop() {
    this.#agent.destroy();
    await Promise.all([this.apiServer?.stop(), this.etcd?.stop()]);
  }

  get stored() {
    return etcdAt(this.etcdUrl);
  }

  /** As the rest of a cluster does. */
  useUpRevisions(count) {
    return inTurn(count, 4, () => this.stored.put([['other', '']]));
  }

  /** Copies etcd's data, and returns a function that restarts the control plane from that copy. */
  backUp() {
    const [data, copy] = [`${this.dir}/etcd`, `${this.dir}/backup`];
    this.etcd.kill('SIGSTOP');
    fs.cpSync(data, copy, { recursive: true });
    this.etcd.kill('SIGCONT');
    return async () => {
      await Promise.all([this.apiServer.stop(), this.etcd.stop()]);
      fs.rmSync(data, { recursive: true });
      fs.renameSync(copy, data);
      this.#startEtcd();
      await this.startApiServer();
      await until('GameServers', async () => (await this.api('GET', serversPath('default'))).status === 200);
    };
  }

  api(method, apiPath, body, port = this.port) {
    const type = method === 'PATCH' ? 'application/merge-patch+json' : 'application/json';
    const headers = { authorization: `Bearer ${this.adminToken}`, 'content-type': type };
    return send(`https://127.0.0.1:${port}${apiPath}`, { method, body, headers, agent: this.#agent });
  }

  /** Like `api`, for a request that must succeed. Resolves to the object. */
  async must(method, apiPath, body) {
    const reply = await this.api(method, apiPath, body);
    if (reply.status < 200 || reply.status > 299)
      throw new Error(`${method} ${apiPath}: ${reply.status} ${reply.text}`);
    return reply.json;
  }

  async addCrd(crd) {
    await this.must('POST', '/apis/apiextensions.k8s.io/v1/customresourcedefinitions', crd);
    const { group, versions, names } = crd.spec;
    await until(
      crd.metadata.name,
      async () => (await this.api('GET', `/apis/${group}/${versions[0].name}/${names.plural}`)).status === 200,
    );
  }

  namespace(name) {
    if (!this.#namespaces.has(name))
      this.#namespaces.set(name, this.must('POST', '/api/v1/namespaces', { metadata: { name } }));
    return this.#namespaces.get(name);
  }

  /** A number too large for JavaScript may be written as "int64:DIGITS". */
  async addServer({ deleting, ...description }) {
    const object = serverObject(description);
    const { namespace, name } = object.metadata;
    await this.namespace(namespace);
    if (deleting) object.metadata.finalizers = ['example.com/hold'];
    const created = await this.must(
      'POST',
      serversPath(namespace),
      JSON.stringify(object).replace(/"int64:(\d+)"/g, '$1'),
    );
    return deleting ? this.must('DELETE', serversPath(namespace, name)) : created;
  }

  addFleet(namespace, count, extra = {}) {
    const fleet = times(count, (index) => ({
      name: `gs-${index}`,
      namespace,
      node: `${namespace}-${index % 5}`,
      ...extra,
    }));
    if (count > MOST_SERVERS_CREATED_SINGLY) return this.storeFleet(fleet);
    return inTurn(count, 8, (index) => this.addServer(fleet[index]));
  }

  /**
   * Stores servers that differ only in name, node and `statusOf`, over any earlier ones. They go straight into etcd,
   * in the form that the API server gives them, which takes a tenth of the time.
   */
  async storeFleet(fleet, statusOf = () => ({})) {
    const [{ namespace }] = fleet;
    await this.namespace(namespace);
    const model = await this.must(
      'POST',
      `${serversPath(namespace)}?dryRun=All&fieldManager=controller`,
      serverObject({ ...fleet[0], name: 'model' }),
    );
    const objects = fleet.map(({ name, node }, index) => ({
      ...model,
      metadata: { ...model.metadata, name, uid: randomUUID() },
      status: { ...model.status, nodeName: node, ...statusOf(index) },
    }));
    const folder = `/registry/agones.dev/gameservers/${namespace}`;
    await this.stored.put(objects.map((object) => [`${folder}/${object.metadata.name}`, object]));
    const { name, uid } = objects.at(-1).metadata;
    const cached = () => this.api('GET', `${serversPath(namespace, name)}?resourceVersion=0`);
    await until("the API server's cache", async () => (await cached()).text.includes(uid), 600);
  }

  addNode({ name, labels, annotations, unschedulable, ready = 'True', addresses }) {
    const status = { conditions: [{ type: 'Ready', status: ready }], addresses };
    return this.must('POST', '/api/v1/nodes', {
      metadata: { name, labels, annotations },
      spec: { unschedulable },
      status,
    });
  }

  server(namespace, name) {
    return this.must('GET', serversPath(namespace, name));
  }

  patchServer(namespace, name, patch) {
    return this.must('PATCH', serversPath(namespace, name), patch);
  }

  async servers(namespace, state) {
    const { items } = await this.must('GET', serversPath(namespace));
    return items.filter(({ status }) => !state || status.state === state);
  }

  async allocatedNames(namespace) {
    return (await this.servers(namespace, 'Allocated')).map(({ metadata }) => metadata.name).sort();
  }

  async metrics() {
    return (await this.api('GET', '/metrics')).text;
  }

  async tokenFor(namespace, account, spec = {}) {
    const tokenPath = `/api/v1/namespaces/${namespace}/serviceaccounts/${account}/token`;
    return (await this.must('POST', tokenPath, { spec: { expirationSeconds: 7200, ...spec } })).status.token;
  }

  /** The token of a new ServiceAccount with these roles. One without a namespace is cluster-wide. */
  async account(...roles) {
    const account = `account-${randomUUID()}`;
    await this.must('POST', '/api/v1/namespaces/default/serviceaccounts', { metadata: { name: account } });
    for (const [index, { namespace, rules }] of roles.entries()) {
      const [prefix, kind] = namespace
        ? [`${RBAC}/namespaces/${namespace}/`, 'Role']
        : [`${RBAC}/cluster`, 'ClusterRole'];
      const name = `${account}-${index}`;
      const subjects = [{ kind: 'ServiceAccount', namespace: 'default', name: account }];
      if (namespace) await this.namespace(namespace);
      await this.must('POST', `${prefix}roles`, { metadata: { name }, rules });
      await this.must('POST', `${prefix}rolebindings`, { metadata: { name }, subjects, roleRef: { kind, name } });
    }
    return this.tokenFor('default', account);
  }

  /** A token with just the rights that the chart grants with these values. */
  chartAccount(values, component) {
    if (this.defaultToken && !values && !component) return Promise.resolve(this.defaultToken);
    const key = JSON.stringify([values, component]);
    if (!this.#tokens.has(key))
      this.#tokens.set(
        key,
        chartRights(values, component).then((roles) => this.account(...roles)),
      );
    return this.#tokens.get(key);
  }

  /** A caller of the Kubernetes API. Unlike the administrator, it is subject to the API server's flow control. */
  matchmakerAccount() {
    if (!this.#tokens.has(MATCHMAKER_ROLE)) this.#tokens.set(MATCHMAKER_ROLE, this.account(MATCHMAKER_ROLE));
    return this.#tokens.get(MATCHMAKER_ROLE);
  }

  /** What a Pod with this token would be given. */
  podEnvironment(token, port = this.port) {
    const SERVICE_ACCOUNT_DIR = writeFiles({ token, 'ca.crt': this.pki.ca.cert, namespace: 'default' });
    return { KUBERNETES_SERVICE_HOST: '127.0.0.1', KUBERNETES_SERVICE_PORT: port, SERVICE_ACCOUNT_DIR };
  }

  kubeconfig(token = this.adminToken, name = 'test') {
    const cluster = { server: `https://127.0.0.1:${this.port}`, 'certificate-authority': 'ca.crt' };
    const config = {
      apiVersion: 'v1',
      kind: 'Config',
      'current-context': name,
      clusters: [{ name, cluster }],
      users: [{ name, user: { token } }],
      contexts: [{ name, context: { cluster: name, user: name } }],
    };
    const file = path.join(writeFiles({ config: JSON.stringify(config), 'ca.crt': this.pki.ca.cert }), 'config');
    fs.chmodSync(file, 0o600);
    return file;
  }
}

export const startControlPlane = (crdFiles = OWN_CRDS, flags = []) => new ControlPlane().start(crdFiles, flags);

export const joinControlPlane = (running) => new ControlPlane(running);
