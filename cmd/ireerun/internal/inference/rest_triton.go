package inference

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	pb "github.com/ireerun/ireerun/cmd/ireerun/internal/inference/inferencepb"
	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/outcome"
)

// This file has the routes of Triton's extensions.

func (s *Server) restConfig(w http.ResponseWriter, r *http.Request) error {
	config, err := s.modelConfig(r.PathValue("name"), r.PathValue("version"))
	if err == nil {
		writeJSON(w, http.StatusOK, objectOf(config))
	}
	return err
}

func (s *Server) restStatistics(w http.ResponseWriter, r *http.Request) error {
	statistics, err := s.statistics(r.PathValue("name"), r.PathValue("version"))
	if err == nil {
		writeJSON(w, http.StatusOK, objectOf(statistics))
	}
	return err
}

// restAllStatistics yields its route to a model that has the name stats.
func (s *Server) restAllStatistics(w http.ResponseWriter, r *http.Request) error {
	const name = "stats"
	if _, err := s.models.Find(name); err == nil {
		r.SetPathValue("name", name)
		return s.restModelMetadata(w, r)
	}
	return s.restStatistics(w, r)
}

func (s *Server) restIndex(w http.ResponseWriter, r *http.Request) error {
	var options struct{ Ready bool }
	if err := readOptions(r, &options); err != nil {
		return err
	}
	index, err := s.index(&pb.IndexRequest{Ready: options.Ready})
	if err == nil {
		writeJSON(w, http.StatusOK, objectOf(index)["models"])
	}
	return err
}

func (s *Server) restControl(load bool) func(http.ResponseWriter, *http.Request) error {
	return func(w http.ResponseWriter, r *http.Request) error {
		var options struct{ Parameters map[string]json.RawMessage }
		if err := readOptions(r, &options); err != nil {
			return err
		}
		request := &pb.ControlRequest{ModelName: r.PathValue("name"), Parameters: map[string]*pb.ControlRequest_Value{}}
		for name := range options.Parameters {
			request.Parameters[name] = nil
		}
		control := http.NewResponseController(w)
		liftDeadlines(control) // A model may have to be compiled.
		err := s.control(r.Context(), load, request)
		_ = control.SetWriteDeadline(time.Now().Add(s.options.ClientTimeout)) // The write reports a closed connection.
		if err == nil {
			writeJSON(w, http.StatusOK, object{})
		}
		return err
	}
}

// readOptions reads a body that is a JSON object, or empty.
func readOptions(r *http.Request, options any) error {
	text, err := io.ReadAll(io.LimitReader(r.Body, maxQuery+1))
	if len(text) > maxQuery {
		return outcome.TooLarge.Errorf("the body is too long for a call to the repository; a model's files cannot be sent with it")
	}
	text = bytes.TrimSpace(bytes.TrimPrefix(text, []byte("\uFEFF")))
	if err == nil && len(text) > 0 {
		err = json.Unmarshal(text, options)
	}
	if err != nil {
		return outcome.Invalid.Errorf("the body must be empty or a JSON object: %w", err)
	}
	return nil
}

// objectOf returns a message's JSON as Triton writes it. Unlike protojson's, that has no number in quotes.
func objectOf(message proto.Message) object {
	m := message.ProtoReflect()
	result := object{}
	fields := m.Descriptor().Fields()
	for i := range fields.Len() {
		field := fields.Get(i)
		switch {
		case field.IsList():
			list := m.Get(field).List()
			items := make([]any, list.Len())
			for j := range items {
				items[j] = valueOf(field, list.Get(j))
			}
			result[field.TextName()] = items
		case field.Message() == nil || m.Has(field):
			result[field.TextName()] = valueOf(field, m.Get(field))
		}
	}
	return result
}

func valueOf(field protoreflect.FieldDescriptor, value protoreflect.Value) any {
	switch field.Kind() {
	case protoreflect.MessageKind:
		return objectOf(value.Message().Interface())
	case protoreflect.EnumKind:
		return field.Enum().Values().ByNumber(value.Enum()).Name()
	}
	return value.Interface()
}
