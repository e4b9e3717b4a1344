package natives

import (
	"cmp"
	"math/bits"
	"slices"
	"strings"

	"github.com/ireerun/ireerun/core/internal/command"
	"github.com/ireerun/ireerun/core/vm"
	"github.com/ireerun/ireerun/internal/status"
)

// This file reads the parameters that a native declares, and checks the refs of each call against them.

// tuple is the fixed arguments of a native, or one of its repeated groups, which all come after those.
// It is checked at every call, so it is laid out to need few dependent loads.
type tuple struct {
	width int
	// refs has a bit for each argument that is a ref, and optional for each of those that may be null.
	refs, optional uint32
	kinds          [maxTupleWidth]refKind
}

const maxTupleWidth = 16

// refKind is a type of ref: an index into refWords.
type refKind uint8

const (
	anyRef refKind = iota
	allocatorRef
	bufferRef
	bytesRef
	commandsRef
	deviceRef
	executableRef
	fenceRef
	fileRef
	viewRef
)

var refWords = []string{"any", "allocator", "buffer", "bytes", "commands", "device", "executable", "fence", "file", "view"}

func (k refKind) includes(ref vm.Ref) (ok bool) {
	switch k {
	case anyRef:
		ok = ref != nil
	case allocatorRef:
		_, ok = ref.(*allocator)
	case bufferRef:
		_, ok = ref.(*Buffer)
	case bytesRef:
		_, ok = ref.(*vm.Buffer)
	case commandsRef:
		_, ok = ref.(*command.Recording)
	case deviceRef:
		_, ok = ref.(*Device)
	case executableRef:
		_, ok = ref.(*command.Executable)
	case fenceRef:
		_, ok = ref.(*Fence)
	case fileRef:
		_, ok = ref.(*memoryFile)
	case viewRef:
		_, ok = ref.(*View)
	}
	return ok
}

// parseParameters returns a native's parameters in the VM's notation, and as tuples.
func parseParameters(words string) (codes string, tuples []tuple) {
	tuples = make([]tuple, 1)
	for word := range strings.FieldsSeq(words) {
		last := &tuples[len(tuples)-1]
		switch {
		case word == "[":
			codes += "C"
			tuples = append(tuples, tuple{})
		case word == "]":
			codes += "D"
		case len(word) == 1:
			codes += word
			last.width++
		default:
			name, optional := strings.CutSuffix(word, "?")
			last.refs |= 1 << last.width
			if optional {
				last.optional |= 1 << last.width
			}
			last.kinds[last.width] = refKind(slices.Index(refWords, name))
			codes += "r"
			last.width++
		}
	}
	return cmp.Or(codes, "v"), tuples
}

// check checks one tuple, with which args starts.
func (t *tuple) check(args []vm.Value) error {
	for left := t.refs; left != 0; left &= left - 1 {
		i := bits.TrailingZeros32(left)
		ref, kind := args[i].Ref, t.kinds[i]
		switch {
		case kind.includes(ref):
		case ref != nil:
			return status.Errorf(status.InvalidArgument, "a %s is given where a %s is needed", ref.RefType(), refWords[kind])
		case t.optional&(1<<i) == 0:
			return status.Errorf(status.InvalidArgument, "a null reference is given where a %s is needed", refWords[kind])
		}
	}
	return nil
}

// checkGroups checks the repeated groups, with which args starts.
func checkGroups(groups []tuple, args []vm.Value) error {
	for i := range groups {
		t := &groups[i]
		var tuples []vm.Value
		tuples, args = group(args, t.width)
		for ; t.refs != 0 && len(tuples) > 0; tuples = tuples[t.width:] {
			if err := t.check(tuples); err != nil {
				return err
			}
		}
	}
	return nil
}
