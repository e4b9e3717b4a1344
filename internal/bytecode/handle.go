package bytecode

// Handle holds the decoded form of one of package vm's public types. That type embeds it under an unexported alias.
// Its field and method are unexported, so this adds nothing to the public API, and only [Decoded] can reach the value.
type Handle[T any] struct{ value T }

// NewHandle returns a handle on value.
func NewHandle[T any](value T) Handle[T] { return Handle[T]{value} }

func (h Handle[T]) decoded() T { return h.value }

// Holder is a type that embeds a [Handle]. A *vm.Module holds a *Module, and a *vm.Function an *Export.
type Holder[T any] interface{ decoded() T }

// Decoded returns the value in a holder's handle.
func Decoded[T any](holder Holder[T]) T { return holder.decoded() }
