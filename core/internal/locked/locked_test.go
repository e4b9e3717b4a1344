package locked

import (
	"fmt"
	"strings"
	"sync"
	"testing"
)

func TestWritersShareOneLock(t *testing.T) {
	var mu sync.Mutex
	var text strings.Builder
	var writing sync.WaitGroup
	for range 4 {
		writing.Go(func() {
			for range 1000 {
				fmt.Fprint(Writer(&mu, &text), "ab")
			}
		})
	}
	writing.Wait()
	if text.String() != strings.Repeat("ab", 4000) {
		t.Errorf("%d bytes arrived", text.Len())
	}
	if Writer(&mu, nil) != nil {
		t.Error("a nil writer became one that is set")
	}
}
