package natives

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/ireerun/ireerun/core/internal/command"
	"github.com/ireerun/ireerun/core/vm"
	"github.com/ireerun/ireerun/internal/status"
)

func declared() []native {
	return slices.Concat(deviceNatives(), bufferNatives(), viewNatives(), commandNatives(), queueNatives(), fenceNatives(),
		inlineNatives(), loaderNatives(), parameterNatives(), checkNatives())
}

// parseParameters trusts its input, so that a misspelt word would show only when a module calls the native.
func TestDeclarationsAreWellFormed(t *testing.T) {
	word := `(?:[iIf]|(?:` + strings.Join(refWords, "|") + `)\??) `
	// The groups come last, and are neither empty nor nested.
	parameters := regexp.MustCompile(`^(?:` + word + `)*(?:\[ (?:` + word + `)+\] )*$`)
	results := regexp.MustCompile(`^(v|[iIfr]+)$`)
	for _, n := range declared() {
		var words string
		for w := range strings.FieldsSeq(n.parameters) {
			words += w + " "
		}
		if !parameters.MatchString(words) || !results.MatchString(n.results) {
			t.Errorf("%s is declared as %q to %q", n.name, n.parameters, n.results)
		}
		for tuple := range strings.SplitSeq(strings.ReplaceAll(words, "]", ""), "[") {
			if width := len(strings.Fields(tuple)); width > maxTupleWidth {
				t.Errorf("%s has a tuple of %d, and the limit is %d", n.name, width, maxTupleWidth)
			}
		}
	}
}

func TestLibrariesOfferDeclaredSignaturesOnce(t *testing.T) {
	checked := map[string]bool{}
	for _, n := range declared() {
		checked[n.name+" "+n.bind("").Signature] = true
	}
	for _, library := range standard() {
		module := library.(*vm.NativeModule)
		seen := map[string]bool{}
		for _, f := range module.Functions {
			key := f.Name + " " + f.Signature
			if seen[key] {
				t.Errorf("%s.%s is declared twice", module.Name, key)
			}
			if !checked[key] {
				t.Errorf("%s.%s is missing from declared, so nothing checks it", module.Name, key)
			}
			seen[key] = true
		}
	}
}

func TestSignatureOfADeclaration(t *testing.T) {
	for parameters, want := range map[string]string{
		"":                           "0v_r",
		"device I fence? f":          "0rIrf_r",
		"i [ i ] [ buffer? I view ]": "0iCiDCrIrD_r",
	} {
		n := native{parameters: parameters, results: "r"}
		if got := n.bind("test").Signature; got != want {
			t.Errorf("%q gives %s, want %s", parameters, got, want)
		}
	}
}

// call runs a native as the VM would.
func call(h *Host, n native, args ...vm.Value) (vm.Value, error) {
	results := make([]vm.Value, 1)
	err := n.bind("test").Func(&vm.Thread{Host: h}, args, results)
	return results[0], err
}

func TestEachRefWordTakesOnlyItsOwnType(t *testing.T) {
	samples := map[string]vm.Ref{
		"allocator":  new(allocator),
		"buffer":     new(Buffer),
		"bytes":      vm.NewBuffer(nil, false),
		"commands":   new(command.Recording),
		"device":     new(Device),
		"executable": new(command.Executable),
		"fence":      new(Fence),
		"file":       new(memoryFile),
		"view":       new(View),
	}
	takes := func(word string, ref vm.Ref) bool {
		_, err := call(new(Host), native{parameters: word, run: nothing}, vm.Value{Ref: ref})
		return err == nil
	}
	for _, word := range refWords {
		if word != "any" && samples[word] == nil {
			t.Errorf("there is no sample of a %s", word)
		}
		if takes(word, nil) || !takes(word+"?", nil) {
			t.Errorf("null must pass for %s? and not for %s", word, word)
		}
		for kind, ref := range samples {
			want := word == kind || word == "any"
			if takes(word, ref) != want || takes(word+"?", ref) != want {
				t.Errorf("whether %s takes a %s should be %v", word, kind, want)
			}
		}
	}
}

func TestEveryTupleIsCheckedBeforeTheHandlerRuns(t *testing.T) {
	var number, null vm.Value
	fence := vm.Value{Ref: new(Fence)}
	view := vm.Value{Ref: new(View)}
	count := func(n uint64) vm.Value { return vm.Value{Bits: n} }
	for name, test := range map[string]struct {
		args    []vm.Value
		refusal string
	}{
		"empty groups": {args: []vm.Value{number, fence, count(0), count(0)}},
		"full groups":  {args: []vm.Value{number, fence, count(2), number, number, count(2), number, view, number, view}},
		"a fixed ref of another type": {
			[]vm.Value{number, view, count(0), count(0)},
			"a hal.buffer_view is given where a fence is needed",
		},
		"null in the last tuple of the last group": {
			[]vm.Value{number, fence, count(1), number, count(2), number, view, number, null},
			"a null reference is given where a view is needed",
		},
	} {
		ran := false
		run := func(*Host, []vm.Value, []vm.Value) error {
			ran = true
			return nil
		}
		_, err := call(new(Host), native{parameters: "i fence [ i ] [ I view ]", run: run}, test.args...)
		if test.refusal == "" && (err != nil || !ran) {
			t.Errorf("%s: the handler did not run: %v", name, err)
		}
		if test.refusal != "" && (ran || status.Of(err) != status.InvalidArgument || err.Error() != test.refusal) {
			t.Errorf("%s: got %v, and whether the handler ran is %v", name, err, ran)
		}
	}
}
