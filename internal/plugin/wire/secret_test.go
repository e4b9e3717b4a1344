package wire

import (
	"io"
	"net"
	"testing"
)

func TestOnlyThoseWhoShareASecretConnect(t *testing.T) {
	secret := NewSecret()
	half := len(secret) / 2
	for name, c := range map[string]struct {
		host, plugin          Secret
		hostAccepts, admitted bool
	}{
		"the same":       {secret, secret, true, true},
		"another host":   {NewSecret(), secret, false, false},
		"another plugin": {secret, secret[:half] + NewSecret()[half:], false, true},
		"none":           {"", "", false, false},
	} {
		near, far := net.Pipe()
		admitted := make(chan bool)
		go func() {
			_, _, err := c.plugin.Credentials().ServerHandshake(far)
			far.Close()
			admitted <- err == nil
		}()
		_, _, err := c.host.Credentials().ClientHandshake(t.Context(), "", near)
		near.Close()
		if got := <-admitted; got != c.admitted || (err == nil) != c.hostAccepts {
			t.Errorf("%s: the plugin admitted the host: %t; the host got %v", name, got, err)
		}
	}
}

func TestAStrangerIsToldNothing(t *testing.T) {
	secret := NewSecret()
	near, far := net.Pipe()
	go func() {
		_, _, _ = secret.Credentials().ServerHandshake(far)
		far.Close()
	}()
	_, _ = near.Write(make([]byte, len(secret)/2))
	if answer, _ := io.ReadAll(near); len(answer) > 0 {
		t.Errorf("got %q", answer)
	}
}
