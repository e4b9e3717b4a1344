package compile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/ireerun/ireerun/compile/internal/recipe"
	"github.com/ireerun/ireerun/core/vm"
	"github.com/ireerun/ireerun/internal/paramfile"
)

const (
	moduleName  = "model.vmfb"
	weightsName = "model.irpa"

	exportFlag  = "iree-parameter-export"
	minimumFlag = "iree-parameter-export-minimum-size"
	// A model of less than largeModel bytes stays one file. In a larger one, so does a constant of less than largeConstant.
	largeModel    = 1 << 20
	largeConstant = 16 << 10
)

// withExport adds the flags that have the compiler write the large weights of its input into the folder.
func withExport(flags []string, input, folder string) []string {
	if !recipe.Has(flags, minimumFlag) {
		if info, err := os.Stat(input); err != nil || info.Size() < largeModel {
			return flags
		}
		flags = append(flags, fmt.Sprintf("--%s=%d", minimumFlag, largeConstant))
	}
	if !recipe.Has(flags, recipe.Name(recipe.Outline)) {
		flags = append(flags, recipe.Outline)
	}
	return append(flags, fmt.Sprintf("--%s=%s=%s", exportFlag, paramfile.BesideScope, filepath.Join(folder, weightsName)))
}

// bindWeights checks the module in a folder, and stamps the weights beside it. The compiler also exports weights that it
// has since packed into others, and those are dropped.
func bindWeights(folder string) error {
	file, err := os.Open(filepath.Join(folder, moduleName))
	if err != nil {
		return fmt.Errorf("the compiler wrote no module: %w", err)
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	module, err := vm.Load(file, info.Size())
	if err != nil {
		return fmt.Errorf("the compiler's output cannot be loaded: %w", err)
	}

	weights := filepath.Join(folder, weightsName)
	if _, err := os.Stat(weights); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	keys, known := keysReadBy(module)
	if known && len(keys) == 0 {
		return os.Remove(weights)
	}
	digest, err := paramfile.DigestOf(file, info.Size())
	if err != nil {
		return err
	}
	return paramfile.Stamp(weights, digest, func(key string) bool { return !known || keys[key] })
}

// keysReadBy returns the parameters that a module names. They are not known if it names any by other than constants.
func keysReadBy(module *vm.Module) (keys map[string]bool, known bool) {
	keys = map[string]bool{}
	for _, call := range module.ImportCalls(nil) {
		if !strings.HasPrefix(call.Import, "io_parameters.") {
			continue
		}
		// Each call ends with a table of keys, the text that it indexes, and the spans to read.
		n := len(call.Args)
		if n < 3 || call.Args[n-3].Rodata == nil || call.Args[n-2].Rodata == nil {
			return nil, false
		}
		table, tableErr := call.Args[n-3].Rodata.Bytes()
		text, textErr := call.Args[n-2].Rodata.Bytes()
		if tableErr != nil || textErr != nil {
			return nil, false
		}
		for _, key := range paramfile.KeysIn(table, text) {
			if key == nil {
				return nil, false
			}
			keys[string(key)] = true
		}
	}
	return keys, true
}
