// Package diagnose cuts a failed run of the compiler down to its cause and what to try.
package diagnose

import (
	"encoding/hex"
	"fmt"
	"regexp"
	"strings"
	"unicode"

	"github.com/dustin/go-humanize"

	"github.com/ireerun/ireerun/compile/internal/tool"
	"github.com/ireerun/ireerun/internal/status"
)

// Cause is a kind of failure. A greater one says more about what is wrong.
type Cause int

// The kinds of failure.
const (
	Other Cause = iota
	AtNode
	OutOfMemory
	TimedOut
	Unsupported
	Killed
	BadFlag
	BadModel
)

// IsLimit reports whether the run met one of its own limits.
func (c Cause) IsLimit() bool { return c == OutOfMemory || c == TimedOut }

// IsFinal reports whether another recipe would be no answer. A kill may not recur, and must not leave a slow module in the cache.
func (c Cause) IsFinal() bool { return c == Killed || c == BadFlag || c == BadModel }

// Problem is an error that is fit to show.
type Problem struct {
	Cause Cause
	// Flag is the name of a flag that the compiler does not know, and Chip that of a GPU.
	Flag, Chip   string
	What, Advice string
}

func (p *Problem) Error() string {
	if p.Advice == "" {
		return Printable(p.What)
	}
	return Printable(p.What) + "\n  " + p.Advice
}

// StatusCode makes a Problem a [status.Coder].
func (p *Problem) StatusCode() status.Code {
	switch p.Cause {
	case OutOfMemory, Killed:
		return status.ResourceExhausted
	case TimedOut:
		return status.DeadlineExceeded
	case BadFlag, BadModel:
		return status.InvalidArgument
	case Unsupported, AtNode:
		return status.Unimplemented
	}
	return status.Internal
}

// Is lets [errors.Is] match the code.
func (p *Problem) Is(target error) bool { return status.Matches(p.StatusCode(), target) }

var (
	noMemory = regexp.MustCompile(
		`(?i)out of memory|bad_alloc|MemoryError|memory allocation|can(no|')t allocate memory|failed to map segment|pthread_create failed` +
			`|bad allocation|not enough memory|paging file is too small`) // These three are Windows'.
	// A tool that is started through Python exits with 256 minus the signal that ended it.
	killed      = regexp.MustCompile(`^(signal: killed|exit status 247)$`)
	crashed     = regexp.MustCompile(`^(signal: .*|exit status (2[45][0-9]|-1: .*)|exception .*|exit status 0x[89a-f][0-9a-f]{7})$`)
	unknownFlag = regexp.MustCompile(`Unknown command line argument '(-*([^=']*)[^']*)'`)
	nearestFlag = regexp.MustCompile(`Did you mean ('[^']*')`)
	badValue    = regexp.MustCompile(`(?m)^iree-compile(?:\.exe)?: (for the .*|Too many positional.*)$`)
	firstError  = regexp.MustCompile(`(?m)^(.*?):? ?error: (.*)$`)
	quoted      = regexp.MustCompile(`"((?:[^"\\]|\\.)*)"`)
	leadingLoc  = regexp.MustCompile(`^loc\(.*?\): `)
	illegalOp   = regexp.MustCompile(`failed to legalize operation '(torch\.[^']*)'`)
	operatorOp  = regexp.MustCompile(`name = "(?:onnx\.|torch\.)?([^"]*)"`)
	operandList = regexp.MustCompile(` : \((.*?)\) -> `)
	tensorType  = regexp.MustCompile(`!torch\.vtensor<\[([^\]]*)\],([^>]*)>`)
	dynamicType = regexp.MustCompile(`[\[,<x]\?`)
	missingMath = regexp.MustCompile(`undefined symbol: (\w+)`)
	escape      = regexp.MustCompile(`\\([0-9A-F]{2}|.)`)
)

const fixShapes = "fix the open dimensions with --shape"

// Importer explains a failure of a front end that has no words of its own for it.
func Importer(failure *tool.Failure, limits tool.Limits) *Problem {
	if problem := limitProblem("the importer", failure, limits); problem != nil {
		return problem
	}
	return &Problem{What: "the importer failed: " + failure.Error(), Advice: "--verbose shows all that it says"}
}

// limitProblem explains a run that met a limit, and returns nil for any other.
func limitProblem(who string, failure *tool.Failure, limits tool.Limits) *Problem {
	lackedMemory := noMemory.MatchString(failure.Output) || noMemory.MatchString(failure.Ending)
	switch {
	case failure.TimedOut:
		return &Problem{
			Cause:  TimedOut,
			What:   fmt.Sprintf("%s was stopped after %v", who, limits.Time),
			Advice: "allow it more with the setting compile.timeout, or " + fixShapes,
		}
	case lackedMemory && limits.Memory == 0:
		return &Problem{Cause: OutOfMemory, What: who + " ran out of memory", Advice: "compile on a larger machine"}
	case lackedMemory:
		return &Problem{
			Cause:  OutOfMemory,
			What:   fmt.Sprintf("%s ran out of memory, of which it may use %s", who, humanize.IBytes(uint64(limits.Memory))),
			Advice: "allow it more with the setting compile.memory_limit, or compile on a larger machine",
		}
	case killed.MatchString(failure.Ending):
		return &Problem{
			Cause:  Killed,
			What:   who + " was killed, most likely by the system for lack of memory",
			Advice: "free some memory, or compile on a larger machine",
		}
	}
	return nil
}

// Compiler explains a failure of the compiler. operators has the operator of each node, and is nil for a model in MLIR.
func Compiler(failure *tool.Failure, limits tool.Limits, operators map[string]string) *Problem {
	if problem := flagProblem(failure.Output); problem != nil {
		return problem
	}
	if problem := limitProblem("the compiler", failure, limits); problem != nil {
		return problem
	}
	if match := missingMath.FindStringSubmatch(failure.Output); match != nil {
		return &Problem{
			Cause:  Unsupported,
			What:   fmt.Sprintf("a kernel needs the function %s, which the compiler lacks; that is usual for 64-bit floats", match[1]),
			Advice: "export the model with 32-bit floats, or pass --iree-input-demote-f64-to-f32",
		}
	}
	if operators == nil && strings.Contains(failure.Output, "outer module does not contain a vm.module op") {
		return &Problem{Cause: BadModel, What: "it is empty, or holds no public function", Advice: "write or export it again"}
	}
	if match := firstError.FindStringSubmatch(failure.Output); match != nil {
		return explain(match[1], match[2], operators)
	}
	if crashed.MatchString(failure.Ending) {
		return &Problem{
			What:   fmt.Sprintf("the compiler crashed (%s)", failure.Ending),
			Advice: "this is a fault in IREE; try to " + fixShapes + ", and see --verbose",
		}
	}
	return &Problem{What: "the compiler failed: " + failure.Error(), Advice: "--verbose shows all that it says"}
}

// IsOfLinker reports whether a failure is the linker's, and not one that the model explains.
func IsOfLinker(failure *tool.Failure) bool {
	return strings.Contains(failure.Output, "Linking failed;") && !missingMath.MatchString(failure.Output)
}

func flagProblem(output string) *Problem {
	if match := unknownFlag.FindStringSubmatch(output); match != nil {
		problem := &Problem{Cause: BadFlag, Flag: match[2], What: "neither ireerun nor the compiler has the flag " + match[1]}
		if nearest := nearestFlag.FindStringSubmatch(output); nearest != nil {
			problem.What += "; did you mean " + nearest[1] + "?"
		}
		return problem
	}
	if match := badValue.FindStringSubmatch(output); match != nil {
		return &Problem{Cause: BadFlag, What: "the compiler says: " + match[1]}
	}
	return nil
}

// explain words one diagnostic, of which place is what stands before "error:".
func explain(place, message string, operators map[string]string) *Problem {
	node := nodeIn(place+leadingLoc.FindString(message), operators)
	message = leadingLoc.ReplaceAllString(message, "")
	where := ""
	if node != "" {
		where = fmt.Sprintf(", at the node %q", node)
	} else if operators == nil && place != "" {
		where = ", at " + place
	}

	advice := "export the model without it, or write it with other operators"
	if dynamicType.MatchString(message) {
		advice = fixShapes + "; or " + advice
	}
	if illegal := illegalOp.FindStringSubmatch(message); illegal != nil {
		operator := operatorOf(illegal[1], message, operators[node])
		if strings.HasPrefix(operator, "com.microsoft.") {
			advice = "only onnxruntime has it; use the model as it was before onnxruntime's tools optimized it"
		}
		what := fmt.Sprintf("the compiler does not support the operator %s%s%s", operator, operands(message), where)
		return &Problem{Cause: Unsupported, What: what, Advice: advice}
	}
	if node != "" {
		what := fmt.Sprintf("the compiler failed on the operator %s%s: %.300s", operators[node], where, message)
		return &Problem{Cause: AtNode, What: what, Advice: "if the model has any, " + fixShapes + "; --verbose shows more"}
	}
	problem := &Problem{What: fmt.Sprintf("the compiler failed%s: %.300s", where, message), Advice: "--verbose shows all that it says"}
	if where != "" { // The error is in the user's own text.
		problem.Cause = AtNode
	}
	return problem
}

// nodeIn returns the first node that a location names.
func nodeIn(location string, operators map[string]string) string {
	for _, match := range quoted.FindAllStringSubmatch(location, -1) {
		if name := unescape(match[1]); operators[name] != "" {
			return name
		}
	}
	return ""
}

// unescape reads MLIR's strings, in which \C3 is a byte.
func unescape(text string) string {
	return escape.ReplaceAllStringFunc(text, func(sequence string) string {
		if value, err := hex.DecodeString(sequence[1:]); err == nil {
			return string(value)
		}
		return sequence[1:]
	})
}

// operatorOf prefers the model's own word for an operator.
func operatorOf(operation, message, ofNode string) string {
	if ofNode != "" {
		return ofNode
	}
	if named := operatorOp.FindStringSubmatch(message); named != nil {
		return named[1]
	}
	return strings.TrimPrefix(operation, "torch.")
}

// operands returns text like " on ?x3xf32", since many an operator is supported only for some types and shapes.
func operands(message string) string {
	list := operandList.FindStringSubmatch(message)
	if list == nil {
		return ""
	}
	var types []string
	for _, tensor := range tensorType.FindAllStringSubmatch(list[1], 4) {
		types = append(types, strings.TrimPrefix(strings.ReplaceAll(tensor[1], ",", "x")+"x"+tensor[2], "x"))
	}
	if len(types) == 0 {
		return ""
	}
	return " on " + strings.Join(types, ", ")
}

// Printable keeps a model's text from flooding or steering a terminal.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, fmt.Sprintf("%.1000s", text))
}
