package cache

import (
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlyTheDigestOfASettledFileIsRemembered(t *testing.T) {
	c := Cache{Dir: t.TempDir()}
	fresh := filepath.Join(t.TempDir(), "fresh")
	if err := os.WriteFile(fresh, []byte("abc"), 0o600); err != nil {
		t.Fatal(err)
	}
	if got, err := c.Digest(t.Context(), fresh); err != nil || got[:16] != "ba7816bf8f01cfea" {
		t.Errorf("got %s, %v", got, err)
	}
	if facts := list(c.factsDir()); len(facts) != 0 {
		t.Errorf("remembered %d facts of a file that could still change unseen", len(facts))
	}

	later := time.Now().Add(2 * settleTime)
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(later))
		key := Key("digest", Identity(fresh))
		var remembered string
		if got, err := c.Digest(t.Context(), fresh); err != nil || !c.Recall(key, &remembered) || remembered != got {
			t.Errorf("got %s, %v, and remembered %q", got, err, remembered)
		}
		c.Remember(key, "from memory")
		if got, _ := c.Digest(t.Context(), fresh); got != "from memory" {
			t.Errorf("the file was read again: %s", got)
		}
	})
}
