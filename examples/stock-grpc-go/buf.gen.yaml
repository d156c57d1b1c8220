# For a program that imports Agones' allocation package. The stubs of usher.v1 use that package's types.
version: v2
inputs:
  - directory: proto
    paths: [proto/usher]
plugins:
  - local: protoc-gen-go
    out: gen
  - local: protoc-gen-go-grpc
    out: gen
