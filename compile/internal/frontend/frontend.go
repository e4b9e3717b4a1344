// Package frontend turns a model file into the compiler's input, with the scripts in python/.
// python/contract.py describes how they are run.
package frontend

import (
	"context"
	"crypto/sha256"
	"embed"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/ireerun/ireerun/compile/internal/recipe"
	"github.com/ireerun/ireerun/compile/internal/tool"
)

//go:embed python/*.py
var scripts embed.FS

// Kind is a format of model files.
type Kind struct {
	// Modules are those that its script imports.
	Modules []string
	// Forms are those that its script tells apart.
	Forms  recipe.Forms
	script string
}

// The kinds of model. The compiler reads MLIR as it is.
var (
	ONNX    = &Kind{Modules: []string{"iree.compiler", "onnx", "sympy"}, Forms: recipe.AllForms, script: "import_onnx.py"}
	PyTorch = &Kind{Modules: []string{"iree.compiler", "iree.turbine", "torch"}, Forms: recipe.OfferedOrNot, script: "import_pytorch.py"}
	MLIR    = &Kind{}
)

// KindOf goes by a file's extension. It returns nil for one that is no model's.
func KindOf(path string) *Kind {
	switch strings.ToLower(filepath.Ext(path)) {
	case ".onnx":
		return ONNX
	case ".pt2":
		return PyTorch
	case ".mlir", ".mlirbc":
		return MLIR
	}
	return nil
}

// Version changes with any of the scripts.
var Version = sync.OnceValue(func() string {
	hash := sha256.New()
	names, _ := fs.Glob(scripts, "python/*")
	for _, name := range names {
		text, _ := scripts.ReadFile(name)
		fmt.Fprintf(hash, "%s %d\n%s", name, len(text), text)
	}
	return fmt.Sprintf("%x", hash.Sum(nil))
})

// Request is one import.
type Request struct {
	Model string
	// Folder does not exist yet.
	Folder string
	Form   string
	Shapes []string
	Python string
	// Tool has the limits and the log.
	Tool tool.Command
}

// Report is what a script says of its work.
type Report struct {
	// Input is the file to give the compiler.
	Input string `json:"-"`
	// Files are those that the model refers to, relative to its folder, each with its time of change when it was read.
	Files map[string]int64 `json:"files"`
	// Operators has the operator of each node, by the node's name.
	Operators map[string]string `json:"operators"`
	// Error says why there is no input. Crashed is set if that is a failure of the script, which another form may avoid.
	Error   string `json:"error"`
	Crashed bool   `json:"crashed"`
	// HasOpenRow is set if a product gives one row of an open length, which early data tiling gets wrong.
	HasOpenRow bool `json:"has_open_row"`
}

// Import runs the kind's script. Its errors are those of [tool.Command.Run] and of the folder.
func (k *Kind) Import(ctx context.Context, r Request) (*Report, error) {
	if k.script == "" {
		return &Report{Input: r.Model}, nil
	}
	if err := os.CopyFS(r.Folder, scripts); err != nil {
		return nil, err
	}
	command := r.Tool
	command.Args = []string{r.Python, "-B", filepath.Join(r.Folder, "python", k.script), r.Model, r.Folder, "--form=" + r.Form}
	for _, shape := range r.Shapes {
		command.Args = append(command.Args, "--shape="+shape)
	}
	command.Env = append(command.Env, "PYTHONSAFEPATH=") // The scripts import each other from their folder.
	if _, err := command.Run(ctx); err != nil {
		return nil, err
	}
	data, err := os.ReadFile(filepath.Join(r.Folder, "report.json"))
	if err != nil {
		return nil, err
	}
	report := &Report{Input: filepath.Join(r.Folder, "model.mlirbc")}
	return report, json.Unmarshal(data, report)
}
