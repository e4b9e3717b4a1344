//go:build !windows

package inference

func explainListening(err error) error { return err }
