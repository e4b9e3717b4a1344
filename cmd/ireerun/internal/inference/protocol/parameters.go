package protocol

import (
	"encoding/json"
	"math"
	"strconv"
	"time"

	pb "github.com/ireerun/ireerun/cmd/ireerun/internal/inference/inferencepb"
	"github.com/ireerun/ireerun/cmd/ireerun/internal/inference/outcome"
)

const (
	timeoutParameter  = "timeout"
	stateParameter    = "state_id"
	sequenceParameter = "sequence_id"
	startParameter    = "sequence_start"
	// maxSequenceID bounds the bytes of an id that is text, since the server remembers it.
	maxSequenceID = 256
)

// Sequence is a request's place in a conversation.
type Sequence struct {
	// ID is a number, or text in quotes, so that 7 and "7" differ. It is empty for a request outside any sequence.
	ID         string
	Start, End bool
}

// parameters returns a request's parameter as a bool, an int64, a uint64 that no int64 holds, or a string.
// It gives nil for one that is absent, and some other type for any other value.
type parameters func(name string) any

func (p jsonParameters) value(name string) any {
	text := p[name]
	if text == nil {
		return nil
	}
	if number, err := strconv.ParseInt(string(text), 10, 64); err == nil {
		return number
	}
	if number, err := strconv.ParseUint(string(text), 10, 64); err == nil {
		return number
	}
	var value any
	if json.Unmarshal(text, &value) != nil {
		return text // It is a number that no float holds.
	}
	return value
}

func protoValue(p *pb.Parameter) any {
	switch value := p.GetValue().(type) {
	case *pb.Parameter_BoolParam:
		return value.BoolParam
	case *pb.Parameter_Int64Param:
		return value.Int64Param
	case *pb.Parameter_Uint64Param:
		if value.Uint64Param <= math.MaxInt64 {
			return int64(value.Uint64Param)
		}
		return value.Uint64Param
	case *pb.Parameter_StringParam:
		return value.StringParam
	case *pb.Parameter_DoubleParam:
		return value.DoubleParam
	}
	return nil
}

// whole gives zero for an absent parameter.
func (p parameters) whole(name string) (value int64, isWhole bool) {
	switch value := p(name).(type) {
	case nil:
		return 0, true
	case int64:
		return value, true
	case uint64:
		return math.MaxInt64, true
	}
	return 0, false
}

func (p parameters) flag(name string, otherwise bool) (bool, error) {
	switch value := p(name).(type) {
	case nil:
		return otherwise, nil
	case bool:
		return value, nil
	}
	return false, invalid("the parameter %s must be true or false", name)
}

// setParameters reads those that both protocols have.
func (r *Request) setParameters(p parameters) (err error) {
	microseconds, isWhole := p.whole(timeoutParameter)
	if !isWhole || microseconds < 0 {
		return invalid("the parameter %s must be a whole number of microseconds", timeoutParameter)
	}
	r.Timeout = time.Duration(min(microseconds, math.MaxInt64/int64(time.Microsecond))) * time.Microsecond
	r.StateID, isWhole = p.whole(stateParameter)
	if !isWhole {
		return invalid("the parameter %s must be the whole number that an earlier response gave", stateParameter)
	}
	r.Sequence, err = p.sequence()
	return err
}

func (p parameters) sequence() (s Sequence, err error) {
	s.ID, err = sequenceID(p(sequenceParameter))
	if err != nil {
		return s, err
	}
	s.Start, err = p.flag(startParameter, false)
	if err != nil {
		return s, err
	}
	s.End, err = p.flag("sequence_end", false)
	if err != nil {
		return s, err
	}
	if s.ID == "" && (s.Start || s.End) {
		return s, invalid(`sequence_start and sequence_end need a sequence_id other than 0 and ""`)
	}
	return s, nil
}

// SequenceOf returns a message's sequence and whether it starts that, whatever else is wrong with the message.
func SequenceOf(message *pb.Request) Sequence {
	id, _ := sequenceID(protoValue(message.Parameters[sequenceParameter])) // No sequence has an id that is not valid.
	return Sequence{ID: id, Start: message.Parameters[startParameter].GetBoolParam()}
}

func sequenceID(value any) (string, error) {
	if value == nil || value == int64(0) || value == "" {
		return "", nil
	}
	switch id := value.(type) {
	case int64: // Triton's C++ client sends the ids from 2^63 as negative numbers.
		return strconv.FormatUint(uint64(id), 10), nil
	case uint64:
		return strconv.FormatUint(id, 10), nil
	case string:
		if len(id) <= maxSequenceID {
			return strconv.Quote(id), nil
		}
	}
	return "", invalid("the parameter sequence_id must be a whole number of at most 64 bits, or text of at most %d bytes", maxSequenceID)
}

// refuseExtensions refuses the tensor parameters of Triton's that would change what a request means.
func refuseExtensions[V any](parameters map[string]V) error {
	for _, name := range [...]string{"shared_memory_region", "classification"} {
		if _, given := parameters[name]; given {
			return outcome.Unsupported.Errorf(
				"the parameter %s belongs to an extension that this server lacks; send and ask for the tensors themselves", name)
		}
	}
	return nil
}
