// Command generate runs a stateful model in a loop, one token for each call.
//
// The model is a small recurrent network that train.py taught two stanzas of "The Star" by Jane Taylor. Its tokens are
// characters. It keeps what it has read so far in a global, as a language model keeps its attention cache.
package main

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"log"
	"sync"

	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/plugins"
)

//go:embed poet.vmfb
var poet []byte

const maxTokens = 200

func main() {
	plugins.Embed()
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	runtime, err := core.Open(ctx, core.Config{})
	if err != nil {
		return err
	}
	defer runtime.Close()
	first, err := runtime.LoadBytes(ctx, poet)
	if err != nil {
		return err
	}

	// A clone shares the weights and has its own globals, so two conversations can go on side by side.
	second, err := first.Clone(ctx)
	if err != nil {
		return err
	}
	defer second.Close()
	var star, sun string
	var starErr, sunErr error
	var group sync.WaitGroup
	group.Go(func() { star, starErr = complete(ctx, first, "Twinkle") })
	group.Go(func() { sun, sunErr = complete(ctx, second, "When") })
	group.Wait()
	if err := errors.Join(starErr, sunErr); err != nil {
		return err
	}
	fmt.Printf("%s\n\n%s\n\n", star, sun)

	// Reset forgets a conversation, so that the module can begin another.
	if err := second.Reset(ctx); err != nil {
		return err
	}
	star, err = complete(ctx, second, "Twinkle")
	if err != nil {
		return err
	}
	fmt.Println(star)
	return nil
}

// complete feeds the model a prompt, and then its own predictions, up to a full stop.
func complete(ctx context.Context, model *core.Module, prompt string) (string, error) {
	text := []rune(prompt)
	for i := 0; i < len(text) && i < maxTokens; i++ {
		token, err := next(ctx, model, text[i])
		if err != nil {
			return "", err
		}
		if i == len(text)-1 && text[i] != '.' {
			text = append(text, token)
		}
	}
	return string(text), nil
}

// next adds a token to the model's state, and returns the likeliest one to follow.
func next(ctx context.Context, model *core.Module, token rune) (rune, error) {
	results, err := model.Call(ctx, "next", token)
	if err != nil {
		return 0, err
	}
	defer results.Close()
	values, err := core.Read[rune](ctx, results.Tensor(0))
	if err != nil {
		return 0, err
	}
	return values[0], nil
}
