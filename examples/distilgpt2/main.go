// Command distilgpt2 continues a text with the model that export.py writes. docs/pytorch.md has the steps.
//
//	distilgpt2 [-model FOLDER] [-tokens N] PROMPT
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"time"

	"github.com/ireerun/ireerun/compile"
	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/plugins"
)

func main() {
	plugins.Embed()
	log.SetFlags(0)
	folder := flag.String("model", ".", "the `folder` that export.py wrote")
	count := flag.Int("tokens", 40, "the most tokens to add")
	flag.Parse()
	if flag.NArg() != 1 || *count < 1 {
		log.Fatal("usage: distilgpt2 [-model FOLDER] [-tokens N] PROMPT, where N is at least 1")
	}
	if err := run(*folder, flag.Arg(0), *count); err != nil {
		log.Fatal(err)
	}
}

func run(folder, prompt string, count int) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	vocabulary, err := loadTokenizer(folder)
	if err != nil {
		return err
	}
	tokens, err := vocabulary.encode(prompt)
	if err != nil {
		return err
	}
	if len(tokens) == 0 {
		return errors.New("the prompt is empty")
	}

	runtime, err := core.Open(ctx, core.Config{})
	if err != nil {
		return err
	}
	defer runtime.Close()
	model, err := compile.Load(ctx, runtime, filepath.Join(folder, "distilgpt2.pt2"), compile.Options{})
	if err != nil {
		return err
	}

	start := time.Now()
	fmt.Print(prompt)
	calls, err := generate(ctx, model, vocabulary, tokens, count)
	fmt.Println()
	if err != nil {
		return err
	}
	log.Printf("%.0f tokens a second", float64(calls)/time.Since(start).Seconds())
	return nil
}

// generate feeds the model a prompt and then its own predictions, which it prints. It returns the number of calls.
func generate(ctx context.Context, model *core.Module, vocabulary *tokenizer, tokens []int64, count int) (int, error) {
	promptLength := len(tokens)
	for position := 0; ; position++ {
		token, err := next(ctx, model, tokens[position], int64(position))
		if err != nil {
			return position, err
		}
		if position+1 < promptLength {
			continue
		}
		piece := vocabulary.pieces[token]
		if piece != endOfText {
			fmt.Print(piece)
		}
		tokens = append(tokens, token)
		if piece == endOfText || len(tokens)-promptLength == count {
			return position + 1, nil
		}
	}
}

// next adds a token to the model's KV cache, and returns the likeliest one to follow.
func next(ctx context.Context, model *core.Module, token, position int64) (int64, error) {
	results, err := model.Call(ctx, "main", []int64{token}, []int64{position})
	if err != nil {
		return 0, err
	}
	defer results.Close()
	var best int
	err = core.View(ctx, results.Tensor(0), func(logits []float32) {
		best = slices.Index(logits, slices.Max(logits))
	})
	return int64(best), err
}
