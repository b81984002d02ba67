version: v2
plugins:
  - local: protoc-gen-go
    out: .
    opt: paths=source_relative
  - local: protoc-gen-go-grpc
    out: .
    opt: paths=source_relative
  # Code in place of reflection, for the messages that requests pass through.
  - local: protoc-gen-go-vtproto
    out: .
    opt: paths=source_relative,features=marshal+unmarshal+size
    types: [trestle.table.v1.TableService, trestle.table.v1.MultiplexService, trestle.table.v1.Error]
  - local: protoc-gen-go-vtproto
    out: .
    opt: paths=source_relative,features=marshal+unmarshal+unmarshal_unsafe+size
    types: [trestle.cluster.v1.RangeService, trestle.cluster.v1.RaftService, trestle.cluster.v1.Proposals, trestle.cluster.v1.FeedCursor]
