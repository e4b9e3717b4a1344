// Package layout_test keeps imports running one way.
package archtest_test

import (
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

const module = "github.com/ireerun/ireerun/"

func TestImportsRunOneWay(t *testing.T) {
	rules := []struct {
		importer, except, forbidden string
		indirectly                  bool
	}{
		{`^core`, ``, `^(sdk|plugins|config|cmd)|purego`, true},
		{`^core/(vm|hal)`, ``, `^core$|^core/internal|^internal/(wire|shm|server)`, true},
		{`^core/vm`, ``, `^core/hal`, true},
		// The conformance suite tests a driver through the real host.
		{`^sdk`, `^sdk/conformance`, `^core$|^core/internal|^(plugins|config|cmd)`, true},
		{`^plugins`, ``, `^core$|^(config|cmd)`, true},
		// A third party can import whatever a stock plugin does.
		{`^(plugins|examples)`, ``, `^internal/`, false},
		{`^config`, ``, `^(plugins|cmd)`, true},
	}
	list := exec.Command("go", "list", "-f", `{{.ImportPath}}|{{join .Imports " "}}|{{join .Deps " "}}`, "./...")
	list.Dir = "../.."
	output, err := list.Output()
	if err != nil {
		t.Fatal(err)
	}
	for _, rule := range rules {
		importer, forbidden, checked := regexp.MustCompile(rule.importer), regexp.MustCompile(rule.forbidden), 0
		for line := range strings.Lines(string(output)) {
			fields := strings.Split(line, "|")
			name, imports := strings.TrimPrefix(fields[0], module), fields[1]
			if !importer.MatchString(name) || rule.except != "" && regexp.MustCompile(rule.except).MatchString(name) {
				continue
			}
			if checked++; rule.indirectly {
				imports = fields[2]
			}
			for path := range strings.FieldsSeq(imports) {
				short, ours := strings.CutPrefix(path, module)
				if (ours || strings.Contains(path, "purego")) && forbidden.MatchString(short) {
					t.Errorf("%s must not import %s", name, short)
				}
			}
		}
		if checked == 0 {
			t.Errorf("no package matches %s", rule.importer)
		}
	}
}
