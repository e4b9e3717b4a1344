// Package wire is the protocol between the host and a plugin, which docs/protocol.md specifies.
//
// Rare requests are JSON over go-plugin's gRPC. Work goes as records through two rings in a shared page,
// and descriptors through a socket that the plugin inherits.
package wire

import (
	"bytes"
	"context"
	"encoding/json"
	"strings"

	"github.com/hashicorp/go-plugin"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/internal/platform"
	"github.com/ireerun/ireerun/internal/status"
)

const (
	// Version is the protocol's. It changes only if an old plugin could not be served; additions are Features.
	Version = 1
	// SocketDescriptor is where a plugin finds its end of the descriptor socket. It exits when that closes.
	SocketDescriptor = platform.ChannelDescriptor
	// PluginName is the one entry in go-plugin's plugin set.
	PluginName = "driver"
	// MaxReply bounds a control reply.
	MaxReply = 16 << 20
	// MaxMessage bounds the text of an error from a plugin.
	MaxMessage = 8 << 10

	// maxReplyItems bounds the values in a reply. Two bytes of JSON can stand for a whole struct.
	maxReplyItems = 1 << 20

	serviceName = "ireerun.plugin.v1.Driver"
)

// Handshake returns what go-plugin tells a plugin from any other program by.
func Handshake() plugin.HandshakeConfig {
	return plugin.HandshakeConfig{ProtocolVersion: Version, MagicCookieKey: "_IREERUN_PLUGIN", MagicCookieValue: "vmfb"}
}

// The control methods.
const (
	MethodDescribe       = "Describe"       // nothing -> Description
	MethodListDevices    = "ListDevices"    // OpenRequest -> []hal.Listing
	MethodOpen           = "Open"           // OpenRequest -> OpenReply
	MethodLoadExecutable = "LoadExecutable" // LoadRequest -> hal.ExecutableInfo
	MethodAllocate       = "Allocate"       // AllocateRequest -> nothing
	MethodCallKernel     = "CallKernel"     // KernelRequest -> []uint64
)

// The additions to version 1.
const (
	// FeatureConcurrent lets a device execute several submissions at once, and complete them in any order.
	FeatureConcurrent = "concurrent"
	// FeatureRequestSlots means that the plugin marks in its page the requests that its driver is serving.
	FeatureRequestSlots = "request_slots"
	// FeatureStdout means that the host reads the plugin's standard output after the handshake too.
	FeatureStdout = "stdout"
	// FeatureSandbox means that the plugin confines itself if it is asked to, or else refuses to open.
	FeatureSandbox = "sandbox"
	// FeatureGuards means that the plugin maps segments where it is told to, and reports the address of a fault.
	FeatureGuards = "guards"
	// FeatureImports lets a device with memory of its own make some of that from the host's.
	FeatureImports = "imports"
)

// Features returns those that this release has, as a host and as a plugin.
func Features() []string {
	return []string{FeatureConcurrent, FeatureRequestSlots, FeatureStdout, FeatureSandbox, FeatureGuards, FeatureImports}
}

// Description is a plugin's first reply.
type Description struct {
	Driver hal.DriverInfo `json:"driver"`
	// Features name the additions to this version that the plugin understands. A host uses no others.
	Features []string `json:"features,omitempty"`
}

// OpenRequest opens the plugin's one device.
type OpenRequest struct {
	Path    string      `json:"path,omitempty"`
	Options hal.Options `json:"options,omitempty"`
	// Page tags the descriptor of the shared page. Every record on it carries Generation.
	Page       uint64 `json:"page,omitempty"`
	Generation uint16 `json:"generation,omitempty"`
	// Bells tags the files of [NewBells]. There are none on Linux's fast path.
	Bells    []uint64 `json:"bells,omitempty"`
	LogLevel string   `json:"log_level,omitempty"`
	// Features are those of the plugin's that the host will use.
	Features []string `json:"features,omitempty"`
	// Sandbox asks for confinement, with at least these bounds. It is part of [FeatureSandbox].
	Sandbox    *Bounds `json:"sandbox,omitempty"`
	ZeroMemory bool    `json:"zero_memory,omitempty"`
}

// Bounds is the most that a confined process may have.
type Bounds struct {
	// Memory is the bytes that it holds beside segments.
	Memory      int64 `json:"memory"`
	Threads     int   `json:"threads"`
	Descriptors int   `json:"descriptors"`
}

// SandboxVariable is set in the environment of a plugin that will be asked to confine itself.
const SandboxVariable = "_IREERUN_SANDBOX"

// ListenerTag is that of the one descriptor which a plugin sends: the listener of its seccomp filter.
const ListenerTag = 0

// OpenReply describes the device.
type OpenReply struct {
	Device        hal.DeviceInfo `json:"device"`
	PrivateMemory bool           `json:"private_memory,omitempty"`
	// Slots is how many submissions the device executes at once, with [FeatureConcurrent]. Zero means one, in order.
	Slots int `json:"slots,omitempty"`
	// Asynchronous means that the slots are the device's own streams.
	Asynchronous bool `json:"asynchronous,omitempty"`
	// Imports means that an [AllocateRequest] may ask for an import. It is part of [FeatureImports].
	Imports bool `json:"imports,omitempty"`
	// Sandbox is set once the process is confined. It has the request's bounds, raised by what the driver needs.
	Sandbox *Bounds `json:"sandbox,omitempty"`
}

// LoadRequest loads Size bytes of code from the descriptor tagged ID, and keeps the executable under that ID.
type LoadRequest struct {
	ID        uint64   `json:"id"`
	Size      int64    `json:"size"`
	Format    string   `json:"format"`
	Constants []uint32 `json:"constants,omitempty"`
}

// AllocateRequest makes a segment of private memory.
type AllocateRequest struct {
	ID   uint64 `json:"id"`
	Size int64  `json:"size"`
	// Released are segments to free first. Their Release records may still be in the ring, which this request overtakes.
	Released []uint64 `json:"released,omitempty"`
	// Import makes it of the descriptor tagged ID. Size is then a whole number of pages.
	Import bool `json:"import,omitempty"`
}

// KernelRequest calls a provider's kernel. Its buffers lie in the Size bytes of the descriptor tagged File, if any.
type KernelRequest struct {
	// ID is for the request's [RequestSlot].
	ID        uint64           `json:"id,omitempty"`
	Name      string           `json:"name"`
	File      uint64           `json:"file,omitempty"`
	Size      int64            `json:"size,omitempty"`
	Arguments []KernelArgument `json:"arguments"`
}

// KernelArgument is a number, or a range of the request's file.
type KernelArgument struct {
	Bits     uint64 `json:"bits,omitempty"`
	IsBuffer bool   `json:"is_buffer,omitempty"`
	Offset   int64  `json:"offset,omitempty"`
	Length   int64  `json:"length,omitempty"`
}

type reply struct {
	Code    status.Code     `json:"code,omitempty"`
	Message string          `json:"message,omitempty"`
	Result  json.RawMessage `json:"result,omitempty"`
}

// Control carries one request and returns the reply. An error means that the plugin could not be reached.
type Control func(ctx context.Context, method string, request []byte) ([]byte, error)

// EncodeReply returns the reply that holds result, or err if that is not nil.
func EncodeReply(result any, err error) ([]byte, error) {
	if err != nil {
		return json.Marshal(reply{Code: status.Of(err), Message: Clip(err.Error())})
	}
	encoded, err := json.Marshal(result)
	if err != nil {
		return nil, err
	}
	return json.Marshal(reply{Result: encoded})
}

// DecodeReply fills result, which may be nil, or returns the error that the reply holds.
func DecodeReply(data []byte, result any) error {
	if bytes.Count(data, []byte(",")) > maxReplyItems {
		return status.Errorf(status.ResourceExhausted, "the plugin's reply has more than %d values", maxReplyItems)
	}
	var r reply
	err := json.Unmarshal(data, &r)
	if err == nil && r.Code != status.OK {
		return status.Errorf(r.Code, "%s", Clip(r.Message))
	}
	if err == nil && result != nil {
		err = json.Unmarshal(r.Result, result)
	}
	if err != nil {
		return status.Errorf(status.Internal, "the plugin's reply is malformed: %w", err)
	}
	return nil
}

// Clip bounds a plugin's text, and keeps it from steering the terminal that shows it.
func Clip(text string) string {
	if len(text) > MaxMessage {
		text = text[:MaxMessage-len("...")] + "..."
	}
	return Printable(text)
}

// Printable replaces the characters that steer a terminal.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		if r < ' ' && r != '\n' && r != '\t' || r >= 0x7F && r < 0xA0 {
			return '?'
		}
		return r
	}, text)
}

// Plugin puts a [Control] on go-plugin's connection. The host leaves Serve nil, and is dispensed a Control.
type Plugin struct {
	plugin.NetRPCUnsupportedPlugin
	Serve Control
	// Connection is set for the host once it has been dispensed its Control.
	Connection *grpc.ClientConn
}

// GRPCServer implements [plugin.GRPCPlugin].
func (p *Plugin) GRPCServer(_ *plugin.GRPCBroker, server *grpc.Server) error {
	service := grpc.ServiceDesc{ServiceName: serviceName}
	for _, method := range []string{
		MethodDescribe, MethodListDevices, MethodOpen, MethodLoadExecutable, MethodAllocate, MethodCallKernel,
	} {
		//nolint:revive // The order of the parameters is gRPC's.
		handler := func(_ any, ctx context.Context, decode func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
			var request wrapperspb.BytesValue
			if err := decode(&request); err != nil {
				return nil, err
			}
			response, err := p.Serve(ctx, method, request.Value)
			return wrapperspb.Bytes(response), err
		}
		service.Methods = append(service.Methods, grpc.MethodDesc{MethodName: method, Handler: handler})
	}
	server.RegisterService(&service, nil)
	return nil
}

// GRPCClient implements [plugin.GRPCPlugin].
func (p *Plugin) GRPCClient(_ context.Context, _ *plugin.GRPCBroker, conn *grpc.ClientConn) (any, error) {
	p.Connection = conn
	return Control(func(ctx context.Context, method string, request []byte) ([]byte, error) {
		var response wrapperspb.BytesValue
		err := conn.Invoke(ctx, "/"+serviceName+"/"+method, wrapperspb.Bytes(request), &response, grpc.MaxCallRecvMsgSize(MaxReply))
		return response.Value, err
	}), nil
}
