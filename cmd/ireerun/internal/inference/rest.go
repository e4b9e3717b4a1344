package inference

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"strconv"

	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/outcome"
	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/protocol"
)

// jsonLengthHeader says how much of a body is JSON, when binary tensors follow that.
const jsonLengthHeader = "Inference-Header-Content-Length"

type object = map[string]any

func (s *Server) restHandler() http.Handler {
	mux := http.NewServeMux()
	// Probes carry no token.
	mux.HandleFunc("GET /v2/health/live", func(w http.ResponseWriter, _ *http.Request) {
		writeJSON(w, http.StatusOK, object{"live": true})
	})
	mux.HandleFunc("GET /v2/health/ready", func(w http.ResponseWriter, _ *http.Request) {
		// The specification's schema calls this field live, and KServe's client reads ready.
		writeReadiness(w, s.ready(), object{"live": true})
	})
	mux.HandleFunc("GET /v2", s.guarded(s.restServerMetadata))
	mux.HandleFunc("GET /v2/{$}", s.guarded(s.restServerMetadata))
	mux.HandleFunc("GET /metrics", s.guarded(s.restMetrics))
	for _, path := range []string{"/v2/models/{name}", "/v2/models/{name}/versions/{version}"} {
		mux.HandleFunc("GET "+path, s.guarded(s.restModelMetadata))
		mux.HandleFunc("GET "+path+"/ready", s.guarded(s.restModelReady))
		mux.HandleFunc("GET "+path+"/config", s.guarded(s.restConfig))
		mux.HandleFunc("GET "+path+"/stats", s.guarded(s.restStatistics))
		mux.HandleFunc("POST "+path+"/infer", s.restInfer)
	}
	mux.HandleFunc("GET /v2/models/stats", s.guarded(s.restAllStatistics))
	mux.HandleFunc("POST /v2/repository/index", s.guarded(s.restIndex))
	mux.HandleFunc("POST /v2/repository/models/{name}/load", s.guarded(s.restControl(true)))
	mux.HandleFunc("POST /v2/repository/models/{name}/unload", s.guarded(s.restControl(false)))
	mux.HandleFunc("/", s.guarded(func(w http.ResponseWriter, r *http.Request) error { return noRoute(mux, w, r) }))

	// A web page may post to a loopback port, and a call can change a model's state.
	browsers := http.NewCrossOriginProtection()
	browsers.SetDenyHandler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		writeJSON(w, http.StatusForbidden,
			object{"error": "PERMISSION_DENIED: a web page from another origin may not call this server"})
	}))
	return browsers.Handler(mux)
}

func noRoute(mux *http.ServeMux, w http.ResponseWriter, r *http.Request) error {
	for _, method := range []string{http.MethodGet, http.MethodPost} {
		if _, pattern := mux.Handler(&http.Request{Method: method, URL: r.URL}); pattern != "/" {
			w.Header().Set("Allow", method)
			writeJSON(w, http.StatusMethodNotAllowed, object{"error": "INVALID_ARGUMENT: this route takes " + method})
			return nil
		}
	}
	return outcome.NotFound.Errorf(
		"there is no route %.200q; inference is at /v2/models/NAME/infer, and gRPC has a port of its own", r.URL.Path)
}

func (s *Server) guarded(handle func(http.ResponseWriter, *http.Request) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		err := s.token.check(r)
		if err == nil {
			err = handle(w, r)
		}
		if err != nil {
			writeError(w, err)
		}
	}
}

func writeJSON(w http.ResponseWriter, code int, value any) {
	text, _ := json.Marshal(value) // Every value is made of strings, numbers and booleans.
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Content-Length", strconv.Itoa(len(text)+1))
	w.WriteHeader(code)
	_, _ = w.Write(append(text, '\n')) // There is no one to tell of a client that has gone.
}

func writeError(w http.ResponseWriter, err error) {
	result := outcome.Of(err)
	switch result {
	case outcome.Unauthenticated:
		w.Header().Set("WWW-Authenticate", "Bearer")
	case outcome.Overloaded, outcome.Unavailable:
		w.Header().Set("Retry-After", "1")
	}
	writeJSON(w, result.HTTP(), object{"error": outcome.Message(err)})
}

func writeReadiness(w http.ResponseWriter, ready bool, value object) {
	code := http.StatusOK
	value["ready"] = ready
	if !ready {
		code = http.StatusServiceUnavailable
	}
	writeJSON(w, code, value)
}

func (s *Server) restServerMetadata(w http.ResponseWriter, _ *http.Request) error {
	writeJSON(w, http.StatusOK, object{"name": serverName, "version": s.options.Version, "extensions": extensions})
	return nil
}

func (s *Server) restModelReady(w http.ResponseWriter, r *http.Request) error {
	served, m, err := s.find(r.PathValue("name"), r.PathValue("version"))
	if outcome.Of(err) == outcome.NotFound {
		return err
	}
	writeReadiness(w, s.modelReady(m), object{"name": served.Name})
	return nil
}

func (s *Server) restModelMetadata(w http.ResponseWriter, r *http.Request) error {
	served, m, err := s.find(r.PathValue("name"), r.PathValue("version"))
	if err != nil {
		return err
	}
	signature := m.Signature()
	writeJSON(w, http.StatusOK, object{
		"name":     m.Name(),
		"versions": versionsOf(served),
		"platform": platform,
		"inputs":   protocol.Describe(signature.Inputs),
		"outputs":  protocol.Describe(signature.Outputs),
	})
	return nil
}

func (s *Server) restInfer(w http.ResponseWriter, r *http.Request) {
	x := s.begin(w, r)
	defer x.end()
	body, err := x.receiveREST()
	if err != nil {
		x.record(viaHTTP, err)
		x.refuseUnread(err)
		return
	}
	response, err := x.inferREST(body)
	x.record(viaHTTP, err)
	if err != nil {
		writeError(w, err)
		return
	}
	x.sendREST(response)
}

func (x *exchange) receiveREST() ([]byte, error) {
	err := x.admit()
	if err == nil {
		x.served, err = x.server.models.Find(x.r.PathValue("name"))
	}
	if err != nil {
		return nil, err
	}
	length := x.r.ContentLength
	in := incoming{length: length, limit: x.server.options.MaxRequestSize, encoding: x.r.Header.Get("Content-Encoding"), needs: length}
	if x.r.Header.Get(jsonLengthHeader) == "" {
		in.needs += length / 4 // That is what floats take once they are decoded.
	}
	body := &pacedBody{exchange: x}
	return body.receive(body, in)
}

// refuseUnread answers a request whose body may still be on its way.
func (x *exchange) refuseUnread(err error) {
	if x.r.ProtoMajor == 1 {
		x.w.Header().Set("Connection", "close")
	}
	_ = x.control.EnableFullDuplex() // Both versions of HTTP have that.
	writeError(x.w, err)
	if outcome.Of(err) != outcome.TooSlow {
		x.discard()
	}
}

func (x *exchange) inferREST(body []byte) (*protocol.Response, error) {
	length := len(body)
	if header := x.r.Header.Get(jsonLengthHeader); header != "" {
		var err error
		length, err = strconv.Atoi(header)
		if err != nil || length <= 0 || length > len(body) {
			return nil, outcome.Invalid.Errorf(
				"%s is %.40q, but must be the length of the JSON at the start of the body, which has %d bytes",
				jsonLengthHeader, header, len(body))
		}
	}
	request, err := protocol.DecodeJSON(body[:length], body[length:], x.lease)
	if err != nil {
		return nil, err
	}
	if length == len(body) { // No tensor shares its memory.
		x.lease.Shrink(int64(cap(body)))
	}
	pending, err := x.submit(x.r.PathValue("version"), request)
	if err != nil {
		return nil, err
	}
	return pending.Wait()
}

func (x *exchange) sendREST(response *protocol.Response) {
	header := x.w.Header()
	out := &pacedResponse{exchange: x}
	header.Set("Content-Type", "application/json")
	header.Set("X-Content-Type-Options", "nosniff")
	if rawSize, hasRaw := response.RawSize(); hasRaw {
		length, _ := response.WriteJSON(io.Discard) // io.Discard never fails.
		header.Set("Content-Type", "application/octet-stream")
		header.Set(jsonLengthHeader, strconv.Itoa(length))
		header.Set("Content-Length", strconv.Itoa(length+rawSize))
	}
	if _, err := response.WriteJSON(out); err == nil {
		_ = response.WriteRaw(out) // There is no one to tell of a client that has gone.
	}
}

func (s *Server) restMetrics(w http.ResponseWriter, _ *http.Request) error {
	var page bytes.Buffer
	s.writeMetrics(&page)
	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	_, _ = page.WriteTo(w) // There is no one to tell of a client that has gone.
	return nil
}
