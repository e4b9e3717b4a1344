package inference

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/outcome"
	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/protocol"
)

// This file speaks gRPC on net/http. grpc-go's server reads a whole message before any handler sees it,
// so it could not charge that to the memory budget, or refuse a slow sender, as the REST side does.

const (
	grpcContentType = "application/grpc"
	// A frame starts with a byte that says whether it is compressed, and four that give its length.
	framePrefix = 5
	// maxGRPCMessage keeps an error, once escaped, within the 8 KiB of metadata that clients accept.
	maxGRPCMessage = 2048
	// maxQuery bounds the message of any call but inference, in REST too.
	maxQuery = 64 << 10
	// endingTime is how long the refusal of an unknown method waits for the client to end its side. A stream may never.
	endingTime = 50 * time.Millisecond
)

func (s *Server) grpcHandler() http.Handler {
	methods := s.grpcMethods()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		isGRPC := r.ProtoMajor == 2 && r.Method == http.MethodPost && strings.HasPrefix(r.Header.Get("Content-Type"), grpcContentType)
		switch method := methods[r.URL.Path]; {
		case !isGRPC:
			writeJSON(w, http.StatusUnsupportedMediaType,
				object{"error": "INVALID_ARGUMENT: this port speaks gRPC; REST has a port of its own"})
		case method == nil:
			s.refuseMethod(w, r)
		default:
			method(w, r)
		}
	})
}

func (s *Server) refuseMethod(w http.ResponseWriter, r *http.Request) {
	if http.NewResponseController(w).SetReadDeadline(time.Now().Add(endingTime)) == nil {
		_, _ = io.CopyN(io.Discard, r.Body, maxQuery) // However that ends, the answer is the same.
	}
	setGRPCHeaders(w)
	setGRPCStatus(w, "", cmp.Or(s.token.check(r), outcome.Unsupported.Errorf("the server has no method %.200q", r.URL.Path)))
}

// beginGRPC is begin for a unary call, which may have a deadline.
func (s *Server) beginGRPC(w http.ResponseWriter, r *http.Request) *exchange {
	x := s.begin(w, r)
	if limit, ok := parseGRPCTimeout(r.Header.Get("Grpc-Timeout")); ok {
		x.shorten(limit)
	}
	return x
}

func parseGRPCTimeout(text string) (time.Duration, bool) {
	units := [...]time.Duration{time.Hour, time.Minute, time.Second, time.Millisecond, time.Microsecond, time.Nanosecond}
	digits := strings.TrimRight(text, "HMSmun")
	count, err := strconv.ParseUint(digits, 10, 32)
	if err != nil || len(digits) != len(text)-1 {
		return 0, false
	}
	unit := units[strings.Index("HMSmun", text[len(digits):])]
	return min(time.Duration(count), math.MaxInt64/unit) * unit, true
}

// frame is a message whose prefix has been read.
type frame struct {
	body *pacedBody
	// rest is what has not been read of the message.
	rest     *io.LimitedReader
	encoding string
}

// openFrame reads the prefix of a message, after its first byte.
func (x *exchange) openFrame(compressed byte) (frame, error) {
	f := frame{body: &pacedBody{exchange: x}}
	var length [framePrefix - 1]byte
	if _, err := io.ReadFull(f.body, length[:]); err != nil {
		return f, x.explainRead(err)
	}
	f.rest = &io.LimitedReader{R: f.body, N: int64(binary.BigEndian.Uint32(length[:]))}
	if compressed != 0 {
		f.encoding = x.r.Header.Get("Grpc-Encoding")
	}
	return f, nil
}

// receive returns the message, decompressed, unless it has more than limit bytes.
func (f frame) receive(limit int64) ([]byte, error) {
	data, err := f.body.receive(f.rest, incoming{length: f.rest.N, limit: limit, encoding: f.encoding, needs: f.rest.N})
	if err != nil {
		return nil, err
	}
	return data, f.skip()
}

// skip reads to the end of the message.
func (f frame) skip() error {
	if _, err := io.CopyN(io.Discard, f.rest, f.rest.N); err != nil {
		return f.body.explainRead(err)
	}
	return nil
}

// receiveOnlyMessage reads all of a unary call.
func (x *exchange) receiveOnlyMessage(limit int64) ([]byte, error) {
	var first [1]byte
	if _, err := io.ReadFull(x.r.Body, first[:]); err != nil {
		return nil, x.explainRead(err)
	}
	f, err := x.openFrame(first[0])
	if err != nil {
		return nil, err
	}
	data, err := f.receive(limit)
	if err != nil {
		return nil, err
	}
	// Answering before the client has ended its side would reset the stream, which some clients take for a failure.
	if _, err := io.ReadFull(f.body, first[:]); err == nil {
		return nil, outcome.Invalid.Errorf("the call has more than one message")
	}
	return data, nil
}

// receiveQuery reads the message of any method but inference.
func (x *exchange) receiveQuery(message proto.Message) error {
	data, err := x.receiveOnlyMessage(maxQuery)
	if outcome.Of(err) == outcome.TooLarge {
		return outcome.TooLarge.Errorf("the message is too long for the method %.200q", x.r.URL.Path)
	}
	if err != nil {
		return err
	}
	if err := proto.Unmarshal(data, message); err != nil {
		return outcome.Invalid.Errorf("the request is not a valid protocol buffer: %w", err)
	}
	return nil
}

// checkSize passes on a response, unless no client could read it.
func checkSize(pieces protocol.Pieces, err error) (protocol.Pieces, error) {
	if size := pieces.Size(); size > math.MaxInt32 {
		return nil, outcome.OutOfMemory.Errorf("the response has %d bytes, and a protocol buffer holds at most 2 GiB; use REST", size)
	}
	return pieces, err
}

// answerGRPC ends a unary call.
func (x *exchange) answerGRPC(pieces protocol.Pieces, err error) {
	setGRPCHeaders(x.w)
	if err != nil { // A response with no message has its status in the headers.
		setGRPCStatus(x.w, "", err)
	} else if x.writeMessage(pieces) == nil {
		setGRPCStatus(x.w, http.TrailerPrefix, nil)
	}
}

func (x *exchange) writeMessage(pieces protocol.Pieces) error {
	out := &pacedResponse{exchange: x}
	prefix := binary.BigEndian.AppendUint32([]byte{0}, uint32(pieces.Size()))
	for _, piece := range append([][]byte{prefix}, pieces...) {
		if _, err := out.Write(piece); err != nil {
			return err
		}
	}
	return nil
}

// streamMessage sends one message of a stream now, unless making it has failed.
func (x *exchange) streamMessage(pieces protocol.Pieces, err error) error {
	if err != nil {
		return err
	}
	if err := x.writeMessage(pieces); err != nil {
		return err
	}
	if err := x.control.Flush(); err != nil {
		return err
	}
	return x.control.SetWriteDeadline(time.Time{})
}

func setGRPCHeaders(w http.ResponseWriter) {
	header := w.Header()
	header.Set("Content-Type", grpcContentType)
	header.Set("Grpc-Accept-Encoding", "gzip,deflate")
	// A nil value keeps net/http from adding the header.
	header["Date"] = nil
	header["Content-Length"] = nil
}

// setGRPCStatus puts a call's status in its headers, or with http.TrailerPrefix in its trailers.
func setGRPCStatus(w http.ResponseWriter, prefix string, err error) {
	w.Header().Set(prefix+"Grpc-Status", strconv.Itoa(int(outcome.Of(err).GRPC())))
	if err != nil {
		w.Header().Set(prefix+"Grpc-Message", percentEncode(outcome.Message(err)))
	}
}

// percentEncode makes any text fit for the header Grpc-Message.
func percentEncode(text string) string {
	var encoded strings.Builder
	for _, b := range bytes.ToValidUTF8([]byte(text[:min(len(text), maxGRPCMessage)]), []byte("?")) {
		if b < ' ' || b > '~' || b == '%' {
			fmt.Fprintf(&encoded, "%%%02X", b)
		} else {
			encoded.WriteByte(b)
		}
	}
	return encoded.String()
}
