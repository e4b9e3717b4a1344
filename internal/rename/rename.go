// Package rename moves files that other programs may have open, which Windows makes hard.
package rename
