FROM node:26-slim AS build
WORKDIR /app
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts --no-audit --no-fund
COPY LICENSE tsconfig.json tsconfig.base.json ./
COPY scripts/build.js scripts/image-files.js scripts/
COPY proto proto
COPY clients/typescript clients/typescript
COPY src src
RUN npm run build && node scripts/image-files.js image

FROM node:26-slim AS runtime
WORKDIR /app
COPY --from=build /app/image .
ENV PATH=/app/dist:$PATH NODE_ENV=production
# A number, because Kubernetes cannot check runAsNonRoot against a name.
USER 1000

# In place of the Agones sidecar, which gets no command and no settings: docker build --target relay
FROM runtime AS relay
ARG AGENT_HOST=usher-agent.usher.svc
ENV AGENT_HOST=$AGENT_HOST
# One copy runs in every game's Pod, so these trade speed that it does not need for memory.
ENV UV_THREADPOOL_SIZE=1 MALLOC_ARENA_MAX=1
ENTRYPOINT ["node", "--lite-mode", "--single-threaded", "--v8-pool-size=1", "--disable-sigusr1", "--expose-gc", "/app/dist/relay.cjs"]
CMD []

FROM runtime AS usher
EXPOSE 8443 8080
ENTRYPOINT ["usher"]
CMD ["serve"]
