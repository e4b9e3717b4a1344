package bytecode

import (
	"fmt"
	"strings"
)

// Signature is a calling convention. Each side has a letter for each value, with C and D around a variadic group.
type Signature struct{ Args, Results string }

// ParseSignature reads the VM's notation, in which an empty side is "v" or absent.
func ParseSignature(text string) (Signature, error) {
	body, versioned := strings.CutPrefix(text, "0")
	args, results, _ := strings.Cut(strings.ReplaceAll(body, "v", ""), "_")
	knownVersion := versioned || text == ""
	plainResults := strings.Trim(results, "iIfFr") == ""
	if !knownVersion || !wellFormed(args) || !plainResults {
		return Signature{}, fmt.Errorf("%.80q is not a signature", text)
	}
	return Signature{args, results}, nil
}

func wellFormed(args string) bool {
	inGroup := false
	for i := range len(args) {
		switch letter := args[i]; {
		case letter == 'C' && !inGroup:
			inGroup = true
		case letter == 'D' && inGroup && args[i-1] != 'C':
			inGroup = false
		case strings.IndexByte("iIfFr", letter) < 0:
			return false
		}
	}
	return !inGroup
}

// Variadic reports whether the arguments have a repeated group.
func (s Signature) Variadic() bool { return strings.Contains(s.Args, "C") }

// String returns the notation with "v" for an empty side: "0v_i".
func (s Signature) String() string {
	if s.Args == "" {
		s.Args = "v"
	}
	if s.Results == "" {
		s.Results = "v"
	}
	return "0" + s.Args + "_" + s.Results
}

// Words returns the signature for people: "(i32, ref, [i64]...) -> i64".
func (s Signature) Words() string {
	if len(s.Results) == 1 {
		return "(" + words(s.Args) + ") -> " + words(s.Results)
	}
	return "(" + words(s.Args) + ") -> (" + words(s.Results) + ")"
}

func words(letters string) string {
	var text strings.Builder
	for i := range len(letters) {
		if i > 0 && letters[i] != 'D' && letters[i-1] != 'C' {
			text.WriteString(", ")
		}
		text.WriteString(word(letters[i]))
	}
	return text.String()
}

var letterWords = [...]string{'i': "i32", 'I': "i64", 'f': "f32", 'F': "f64", 'r': "ref", 'C': "[", 'D': "]..."}

func word(letter byte) string { return letterWords[letter] }
