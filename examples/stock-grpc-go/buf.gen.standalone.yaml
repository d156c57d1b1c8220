# For a program with no Agones import. Both APIs go into one Go package, so the stubs need not know your module's path.
version: v2
inputs:
  - directory: proto
    paths: [proto/allocation, proto/usher]
plugins:
  - local: protoc-gen-go
    out: gen
    opt: Mallocation/allocation.proto=usher/v1;usherv1
  - local: protoc-gen-go-grpc
    out: gen
    opt: Mallocation/allocation.proto=usher/v1;usherv1
