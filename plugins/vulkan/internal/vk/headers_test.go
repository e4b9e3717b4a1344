//go:build large

package vk

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// cField returns the name in C of a struct's field.
func cField(structName, name string) string {
	switch {
	case name == "APIVersion":
		return "apiVersion"
	case structName == "CooperativeMatrixPropertiesKHR":
		return name
	}
	return strings.ToLower(name[:1]) + name[1:]
}

// assertions returns, in C, all that the package's structs and constants claim.
func assertions(t *testing.T) []string {
	files := token.NewFileSet()
	var sources []*ast.File
	for _, name := range []string{"constants.go", "physical.go", "structs.go"} {
		source, err := parser.ParseFile(files, name, nil, parser.ParseComments)
		if err != nil {
			t.Fatal(err)
		}
		sources = append(sources, source)
	}
	var config types.Config
	handle, _ := parser.ParseFile(files, "", "package vk; type Handle uint64", 0)
	checked, err := config.Check("vk", files, append(slices.Clone(sources), handle), nil)
	if err != nil {
		t.Fatal(err)
	}
	var claims []string
	for node := range ast.Preorder(sources[0]) {
		if spec, ok := node.(*ast.ValueSpec); ok {
			value := checked.Scope().Lookup(spec.Names[0].Name).(*types.Const).Val()
			claims = append(claims, fmt.Sprintf("%s == %v", strings.TrimSpace(spec.Comment.Text()), value))
		}
	}
	for result, kind := range errorKinds {
		claims = append(claims, fmt.Sprintf("%s == %d", kind.name, int32(result)))
	}
	for _, name := range checked.Scope().Names() {
		if layout, ok := checked.Scope().Lookup(name).Type().Underlying().(*types.Struct); ok && name != "Header" {
			claims = append(claims, layoutClaims(name, layout)...)
		}
	}
	return claims
}

func layoutClaims(name string, layout *types.Struct) []string {
	sizes := types.SizesFor("gc", "amd64")
	claims := []string{fmt.Sprintf("sizeof(Vk%s) == %d", name, sizes.Sizeof(layout))}
	fields := slices.Collect(layout.Fields())
	for i, offset := range sizes.Offsetsof(fields) {
		if field := fields[i]; field.Name() != "_" && !field.Embedded() {
			member := cField(name, field.Name())
			claims = append(claims,
				fmt.Sprintf("offsetof(Vk%s, %s) == %d", name, member, offset),
				fmt.Sprintf("sizeof(((Vk%s *)0)->%s) == %d", name, member, sizes.Sizeof(field.Type())))
		}
	}
	return claims
}

func TestEveryOffsetAndConstantIsThatOfTheHeaders(t *testing.T) {
	prefix, err := exec.Command("../../../../scripts/with-vulkan", "--prefix").Output()
	if err != nil {
		t.Fatalf("installing Vulkan's headers: %v", err)
	}
	claims := assertions(t)
	if len(claims) < 400 {
		t.Fatalf("there are only %d claims", len(claims))
	}
	source := "#include <stddef.h>\n#include <vulkan/vulkan.h>\n"
	for _, claim := range claims {
		source += fmt.Sprintf("_Static_assert(%s, %q);\n", claim, claim)
	}
	for _, name := range []string{"cc", "x86_64-w64-mingw32-gcc"} {
		t.Run(name, func(t *testing.T) {
			if _, err := exec.LookPath(name); err != nil && name != "cc" {
				t.Skip("the layouts on Windows need MinGW, which scripts/with-wine installs")
			}
			compiler := exec.Command(name, "-fsyntax-only", "-I", filepath.Join(strings.TrimSpace(string(prefix)), "include"), "-xc", "-")
			compiler.Stdin = strings.NewReader(source)
			if output, err := compiler.CombinedOutput(); err != nil {
				t.Errorf("%v\n%s", err, output)
			}
		})
	}
}
