// Package inferencepb has the gRPC messages of the Open Inference Protocol, and of Triton's extensions to it.
//
// After a change to a .proto file, run `go generate` here with protoc on PATH.
package inferencepb

//go:generate sh -c "go build -o protoc-gen-go google.golang.org/protobuf/cmd/protoc-gen-go && protoc -I. --plugin=./protoc-gen-go --go_out=paths=source_relative:. *.proto; s=${DOLLAR}?; rm -f protoc-gen-go; exit ${DOLLAR}s"
