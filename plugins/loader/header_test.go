//go:build linux && (amd64 || arm64)

package loader_test

import (
	"fmt"
	"maps"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/ireerun/ireerun/plugins/loader"
)

// frozenFacts has those that were released. A line may be added, but never changed.
const frozenFacts = "testdata/version1.txt"

var wordStart = regexp.MustCompile(`\B[A-Z]`)

// fieldInC returns the header's name for a field of a mirror.
func fieldInC(name string) string {
	switch name {
	case "_":
		return "reserved"
	case "Slot":
		return "stream"
	default:
		return strings.ToLower(wordStart.ReplaceAllString(name, "_$0"))
	}
}

// facts returns the loader's idea of the header, as conditions in C.
func facts() []string {
	var facts []string
	for _, name := range slices.Sorted(maps.Keys(loader.Mirrors)) {
		mirror := reflect.TypeOf(loader.Mirrors[name])
		for field := range mirror.Fields() {
			if size := field.Type.Size(); size > 0 {
				facts = append(facts, fmt.Sprintf("FIELD(%s, %s, %d, %d)", name, fieldInC(field.Name), field.Offset, size))
			}
		}
		facts = append(facts, fmt.Sprintf("sizeof(%s) == %d", name, mirror.Size()))
	}
	constants := loader.Constants()
	for _, name := range slices.Sorted(maps.Keys(constants)) {
		facts = append(facts, fmt.Sprintf("IREERUN_%s == %d", name, constants[name]))
	}
	return facts
}

func TestTheLoaderAgreesWithTheHeader(t *testing.T) {
	source := []byte(`#include <stddef.h>
#include "ireerun_driver.h"
#define FIELD(type, field, at, size) (offsetof(type, field) == at && sizeof(((type *)0)->field) == size)
`)
	for _, fact := range facts() {
		source = fmt.Appendf(source, "_Static_assert(%s, %[1]q);\n", fact)
	}
	path := write(t, filepath.Join(t.TempDir(), "facts.c"), source)
	for _, compiler := range []string{"cc", mingw} {
		t.Run(compiler, func(t *testing.T) { compile(t, compiler, "-fsyntax-only", path) })
	}
}

func TestEveryStructAndConstantIsMirrored(t *testing.T) {
	text := string(read(t, header))
	namesIn := func(pattern string) (names []string) {
		for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
			names = append(names, match[1])
		}
		return slices.Sorted(slices.Values(names))
	}
	expectEqual(t, slices.Sorted(maps.Keys(loader.Mirrors)), namesIn(`typedef struct (\w+)`))
	expectEqual(t, slices.Sorted(maps.Keys(loader.Constants())), namesIn(`IREERUN_(\w+) (?:= )?\d`))
}

func TestWhatWasReleasedStillHolds(t *testing.T) {
	current := facts()
	for line := range strings.Lines(string(read(t, frozenFacts))) {
		if fact := strings.TrimSpace(line); !strings.HasPrefix(fact, "#") && !slices.Contains(current, fact) {
			t.Errorf("libraries have been built on %s, which no longer holds", fact)
		}
	}
}

// Without padding, a field that a mirror lacks shows in the struct's size.
func TestTheHeaderIsPlainCAndCPlusPlus(t *testing.T) {
	strict := []string{"-pedantic", "-Wpadded", "-fsyntax-only", write(t, filepath.Join(t.TempDir(), "user"), []byte(`#include "ireerun_driver.h"`))}
	t.Run("C99", func(t *testing.T) { compile(t, "cc", append([]string{"-xc", "-std=c99"}, strict...)...) })
	t.Run("C++11", func(t *testing.T) { compile(t, "c++", append([]string{"-xc++", "-std=c++11"}, strict...)...) })
}

// In a condition of the preprocessor, a name that is no macro counts as 0.
func TestThePreprocessorKnowsTheVersion(t *testing.T) {
	source := []byte(`#include "ireerun_driver.h"
#if IREERUN_VERSION < 1
#error "IREERUN_VERSION is no macro"
#endif
`)
	compile(t, "cc", "-fsyntax-only", write(t, filepath.Join(t.TempDir(), "version.c"), source))
}

func TestTheEntryOfACPlusPlusLibraryIsFound(t *testing.T) {
	source := write(t, filepath.Join(t.TempDir(), "driver.cc"), []byte(`#include "ireerun_driver.h"
const ireerun_driver *ireerun_driver_entry(uint32_t) { return nullptr; }
`))
	library := filepath.Join(t.TempDir(), libraryName)
	compile(t, "c++", "-std=c++17", "-fvisibility=hidden", "-shared", "-fPIC", source, "-o", library)
	if err := use(t.Context(), configFor(library)); err == nil || !strings.Contains(err.Error(), "returned NULL for version 1") {
		t.Errorf("got %v", err)
	}
}
