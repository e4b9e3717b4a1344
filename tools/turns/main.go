// Command turns calls a module's main once for each line of standard input, and prints the seconds that each call took.
// scripts/benchmark --python has it take turns with the Python package.
//
//	turns MODULE INPUT...
//
// Each input is a file of raw elements, for a tensor of fixed shape. A call includes reading its results.
package main

import (
	"bufio"
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/plugins"
)

func main() {
	plugins.Embed()
	if len(os.Args) < 2 {
		log.Fatal("usage: turns MODULE INPUT...")
	}
	if err := run(context.Background(), os.Args[1], os.Args[2:]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, path string, inputs []string) error {
	runtime, err := core.Open(ctx, core.Config{})
	if err != nil {
		return err
	}
	defer runtime.Close()
	module, err := runtime.Load(ctx, path)
	if err != nil {
		return err
	}
	function, err := module.Function("main")
	if err != nil {
		return err
	}
	args, err := readInputs(function, inputs)
	if err != nil {
		return err
	}
	for turns := bufio.NewScanner(os.Stdin); turns.Scan(); {
		start := time.Now()
		if err := call(ctx, function, args); err != nil {
			return err
		}
		fmt.Println(time.Since(start).Seconds())
	}
	return nil
}

func readInputs(function *core.Function, paths []string) ([]any, error) {
	if len(paths) != len(function.Inputs()) {
		return nil, fmt.Errorf("%d inputs were given for %v", len(paths), function)
	}
	var args []any
	for i, input := range function.Inputs() {
		data, err := os.ReadFile(paths[i])
		if err != nil {
			return nil, err
		}
		args = append(args, core.Array{Type: input.Type, Shape: input.Shape, Data: data})
	}
	return args, nil
}

func call(ctx context.Context, function *core.Function, args []any) error {
	results, err := function.Call(ctx, args...)
	if err != nil {
		return err
	}
	defer results.Close()
	for i := range results {
		if _, err := results.Tensor(i).Download(ctx); err != nil {
			return err
		}
	}
	return nil
}
