package inference

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"

	pb "github.com/ireerun/ireerun/cmd/ireerun/internal/inference/inferencepb"
	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/model"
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
	// answers has the requests that are under way, as many as window allows.
	answers chan *streamed
	window  *window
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
	// leave gives back its place in the window.
	leave func(answerSize int64)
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
		window:      newWindow(s.options.RequestTimeout, s.options.QueueDepth/2, s.options.MaxRequestMemory),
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

// readRequests returns when the client has ended its side, or when a message cannot be read.
// Such a message may have been a step of any sequence, so those behind it must not run.
func (st *stream) readRequests() error {
	for {
		st.window.awaitTurn()
		var first [1]byte
		if _, err := io.ReadFull(st.r.Body, first[:]); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		connectionOf(st.r).addWork(1)
		request := &streamed{exchange: st.server.begin(st.w, st.r), done: make(chan struct{})}
		request.pipelined = true
		message, err := st.receive(request, first[0])
		if err != nil {
			request.record(viaGRPC, err)
			request.end()
			connectionOf(st.r).addWork(-1)
			return err
		}
		st.infer(request, message)
		request.leave = st.window.enter()
		st.answers <- request
	}
}

// receive reads the rest of a message.
func (st *stream) receive(s *streamed, firstByte byte) (*pb.Request, error) {
	if err := s.admit(); err != nil {
		return nil, err
	}
	s.renewReadDeadline()
	frame, err := s.openFrame(firstByte)
	if err != nil {
		return nil, err
	}
	size := frame.rest.N
	if frame.encoding != "" {
		size = st.server.options.MaxRequestSize
	}
	s.liftReadDeadline() // The wait is not the client's doing.
	st.awaitMemory(size)
	s.renewReadDeadline()
	data, err := frame.receive(st.server.options.MaxRequestSize)
	if err != nil {
		return nil, err
	}
	s.liftReadDeadline()
	s.lease.BeforeGrow = st.awaitMemory // Typed contents take many times their bytes.
	return s.unmarshalGRPC(data)
}

// awaitMemory lets streams together read ahead into only a quarter of the server's memory, so that results can grow.
func (st *stream) awaitMemory(size int64) {
	st.window.waitWhile(func() bool { return st.server.budget.Used()+size > st.server.options.MaxRequestMemory/4 })
}

// infer returns once a request has its place in a queue, or its error.
func (st *stream) infer(s *streamed, message *pb.Request) {
	s.id = message.Id
	pending, err := st.submit(s, message)
	if err != nil {
		if s.served != nil {
			s.served.LoseSequence(message.ModelVersion, protocol.SequenceOf(message), err)
		}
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

// submit lets streams together read ahead into only half of a model's queue.
func (st *stream) submit(s *streamed, message *pb.Request) (*model.Pending, error) {
	request, err := s.decodeGRPC(message)
	if err != nil {
		return nil, err
	}
	st.window.waitWhile(func() bool { return s.served.Queued() >= st.server.options.QueueDepth/2 })
	return s.submit(message.ModelVersion, request)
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
		request.leave(int64(request.pieces.Size()))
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
