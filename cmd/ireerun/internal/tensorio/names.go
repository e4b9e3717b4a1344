package tensorio

import (
	"archive/zip"
	"fmt"
	"os"
	"slices"
	"strings"
	"unicode"

	"github.com/ireerun/ireerun/internal/spell"
	"github.com/ireerun/ireerun/internal/status"
)

// Named is the value of a flag that was written as NAME=VALUE.
type Named struct {
	// Position is that of NAME among the function's inputs or outputs.
	Position int
	Spec     string
}

// InputsByName returns --input values that are given by name, in the order of the flags, or nil if they are not.
// A lone *x.npz counts as given by name if its keys are just the names.
func InputsByName(specs, names []string, notice func(string)) ([]Named, error) {
	if len(specs) == 1 {
		if named := archiveByName(unquote(specs[0]), names, notice); named != nil {
			return named, nil
		}
	}
	named, err := byName("input", specs, names)
	if named == nil {
		return nil, err
	}
	for i, name := range names {
		if !slices.ContainsFunc(named, func(n Named) bool { return n.Position == i }) {
			return nil, status.Errorf(status.InvalidArgument, "the input %q is missing; add --input=%[1]s=VALUE", name)
		}
	}
	return named, nil
}

// OutputsInOrder returns a value for each result. If they are given by name, a result that is not named gets absent.
func OutputsInOrder(specs, names []string, absent string) ([]string, error) {
	named, err := byName("output", specs, names)
	if named == nil {
		return specs, err
	}
	ordered := slices.Repeat([]string{absent}, len(names))
	for _, n := range named {
		ordered[n.Position] = n.Spec
	}
	return ordered, nil
}

// byName returns nil unless some value can only be read as NAME=VALUE. Then all must have that form.
func byName(noun string, specs, names []string) ([]Named, error) {
	if !slices.ContainsFunc(specs, func(spec string) bool { return isNamed(unquote(spec), names) }) {
		return nil, nil
	}
	var named []Named
	for _, spec := range specs {
		spec = unquote(spec)
		n, ok := cutName(spec, names)
		prefix, _, hasEquals := strings.Cut(spec, "=")
		switch {
		case !ok && (!hasEquals || isUnnamedValue(spec)):
			return nil, status.Errorf(status.InvalidArgument,
				"the %s %s has no name, but another has one; name all or none, as in NAME=%[2]s", noun, brief(spec))
		case !ok:
			return nil, status.Errorf(status.InvalidArgument, "the function has no %s %q; %s", noun, brief(prefix), spell.Hint(prefix, names))
		case slices.ContainsFunc(named, func(earlier Named) bool { return earlier.Position == n.Position }):
			return nil, status.Errorf(status.InvalidArgument, "the %s %q is given twice", noun, names[n.Position])
		}
		named = append(named, n)
	}
	return named, nil
}

// cutName takes the longest name that fits, since a name may hold an equals sign.
func cutName(spec string, names []string) (n Named, found bool) {
	for i, name := range names {
		rest, ok := strings.CutPrefix(spec, name+"=")
		if ok && (!found || len(rest) < len(n.Spec)) {
			n = Named{i, rest}
			found = true
		}
	}
	return n, found
}

// isUnnamedValue reports whether spec starts as a value does. That reading wins for a name such as i1.
func isUnnamedValue(spec string) bool {
	return isFileSpec(spec) || strings.HasPrefix(spec, "&") || startsWithLayout(spec)
}

func startsWithLayout(spec string) bool {
	prefix, _, _ := strings.Cut(spec, "=")
	_, err := parseLayout(prefix)
	return err == nil
}

// isNamed also accepts what looks more like a misspelt name than like a misspelt type.
func isNamed(spec string, names []string) bool {
	prefix, rest, hasEquals := strings.Cut(spec, "=")
	_, hasName := cutName(spec, names)
	switch {
	case !hasEquals || prefix == "":
		return false
	case isUnnamedValue(spec):
		return hasName && strings.Contains(rest, "=") && startsWithLayout(rest)
	case hasName || startsWithLayout(rest):
		return true
	case unicode.IsDigit(rune(prefix[0])) || prefix[0] == '?':
		return false
	}
	nearest := spell.Nearest(prefix, names)
	return isFileSpec(unquote(rest)) || nearest != "" && len(prefix) >= len(nearest)-1
}

// archiveByName returns nil unless spec is *x.npz, and the archive's keys are the names.
func archiveByName(spec string, names []string, notice func(string)) []Named {
	if !isFileSpec(spec) || spec[0] != '*' {
		return nil
	}
	path := unquote(spec[1:])
	keys := archiveKeys(path)
	var named []Named
	misplaced := false
	for position, name := range names {
		if i := slices.Index(keys, name); i >= 0 {
			named = append(named, Named{position, "@" + path + ":" + name})
			misplaced = misplaced || i != position
		}
	}
	if len(named) == len(names) && len(keys) == len(names) {
		return named
	}
	if misplaced {
		notice(fmt.Sprintf("the arrays of %s are taken in order, since its keys (%s) are not just the inputs' names (%s)",
			path, brief(strings.Join(keys, ", ")), brief(strings.Join(names, ", "))))
	}
	return nil
}

// archiveKeys returns nothing for a file that is no .npz. Reading the inputs reports what is wrong with it.
func archiveKeys(path string) []string {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() { // A pipe can be read only once.
		return nil
	}
	archive, err := zip.OpenReader(path)
	if err != nil {
		return nil
	}
	defer archive.Close()
	return keysOf(&archive.Reader)
}
