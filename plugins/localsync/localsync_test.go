//go:build (linux && (amd64 || arm64)) || (windows && amd64)

package localsync_test

import (
	"testing"

	"github.com/ireerun/ireerun/plugins/localsync"
	"github.com/ireerun/ireerun/sdk"
	"github.com/ireerun/ireerun/sdk/conformance"
)

func TestMain(m *testing.M) {
	sdk.Embed(localsync.Driver())
	m.Run()
}

func TestConformance(t *testing.T) { conformance.Test(t, conformance.Target{Device: "local-sync"}) }
