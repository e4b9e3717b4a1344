package inference

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/outcome"
	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/protocol"
)

// stream is a call of ModelStreamInfer. Its requests are queued in the order of their arrival, and answered in that order.
type stream struct {
	server *Server
	w      http.ResponseWriter
	// r has a context that stop ends, with the cause for which the stream does.
	r    *http.Request
	stop context.CancelCauseFunc
	// answers has a place for each request that may be under way. When all are taken, the stream is not read.
	answers chan *streamed
	// endsOnError is Triton's option to end the stream with the first error as its status.
	endsOnError bool
}

// streamed is a request of a stream. Its answer is set before done is closed.
type streamed struct {
	*exchange
	id     string
	pieces protocol.Pieces
	err    error
	done   chan struct{}
}

func (s *Server) grpcStream(w http.ResponseWriter, r *http.Request) {
	setGRPCHeaders(w)
	if err := s.token.check(r); err != nil {
		setGRPCStatus(w, "", err)
		return
	}
	control := http.NewResponseController(w)
	liftDeadlines(control)
	if control.Flush() != nil {
		return
	}
	connection := connectionOf(r)
	connection.addWork(-1)
	defer connection.addWork(1)

	ctx, stop := context.WithCancelCause(r.Context())
	defer stop(nil)
	defer context.AfterFunc(ctx, func() { r.Body.Close() })() // That ends a read.
	st := &stream{
		server:      s,
		w:           w,
		r:           r.WithContext(ctx),
		stop:        stop,
		answers:     make(chan *streamed, s.options.QueueDepth/2),
		endsOnError: strings.EqualFold(r.Header.Get("triton_grpc_error"), "true"),
	}
	var writer sync.WaitGroup
	writer.Go(st.writeAnswers)
	err := st.readRequests()
	close(st.answers)
	writer.Wait()
	switch {
	case r.Context().Err() != nil:
		err = errShuttingDown() // A client that has left reads no status.
	case ctx.Err() != nil:
		err = context.Cause(ctx)
	}
	setGRPCStatus(w, http.TrailerPrefix, err)
}

// readRequests returns when the client has ended its side, or when no further message can be read.
func (st *stream) readRequests() error {
	for {
		var first [1]byte
		if _, err := io.ReadFull(st.r.Body, first[:]); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		connectionOf(st.r).addWork(1)
		request := &streamed{exchange: st.server.begin(st.w, st.r), done: make(chan struct{})}
		if err := request.start(first[0]); err != nil {
			request.record(viaGRPC, err)
			request.end()
			connectionOf(st.r).addWork(-1)
			return err
		}
		st.answers <- request
	}
}

// start reads the rest of a message and queues its inference. It fails only if the stream cannot go on.
func (s *streamed) start(firstByte byte) error {
	if err := s.admit(); err != nil {
		return err
	}
	s.renewReadDeadline()
	frame, err := s.openFrame(firstByte)
	if err != nil {
		return err
	}
	data, err := frame.receive(s.server.options.MaxRequestSize)
	if outcome.Of(err) == outcome.Overloaded {
		s.lease.Close()
		s.finish(nil, err)
		err = frame.skip()
	} else if err == nil {
		s.infer(data)
	}
	_ = s.control.SetReadDeadline(time.Time{}) // The next read reports a closed connection.
	return err
}

func (s *streamed) infer(data []byte) {
	id, pending, err := s.submitGRPC(data)
	s.id = id
	if err != nil {
		s.finish(nil, err)
		return
	}
	go func() {
		response, err := pending.Wait()
		if err != nil {
			s.finish(nil, err)
			return
		}
		s.finish(checkSize(response.StreamProto()))
	}()
}

func (s *streamed) finish(pieces protocol.Pieces, err error) {
	s.pieces = pieces
	s.err = err
	close(s.done)
}

// writeAnswers ends every request that it is given, also after the stream has failed.
func (st *stream) writeAnswers() {
	var failure error
	for request := range st.answers {
		<-request.done
		request.record(viaGRPC, request.err)
		if failure == nil {
			failure = st.write(request)
		}
		if failure != nil {
			st.stop(failure)
		}
		request.end()
		connectionOf(st.r).addWork(-1)
	}
}

func (st *stream) write(request *streamed) error {
	switch {
	case request.err == nil:
		return request.streamMessage(request.pieces, nil)
	case st.endsOnError:
		return request.err
	}
	return request.streamMessage(protocol.StreamError(request.id, validText(outcome.Message(request.err))))
}
