// Package container has a list and an ordered tree whose nodes live inside their items. Adding an item allocates
// nothing, and removing one needs no search. Neither is safe for concurrent use.
package container

// Element is an item's place in one [List].
type Element[T any] struct {
	Value T

	previous, next *Element[T]
	linked         bool
}

// Linked reports whether e is in a list.
func (e *Element[T]) Linked() bool { return e.linked }

// Earlier yields the items before e in its list, the nearest first.
func (e *Element[T]) Earlier(yield func(T) bool) {
	for earlier := e.previous; earlier != nil; earlier = earlier.previous {
		if !yield(earlier.Value) {
			return
		}
	}
}

// List is a doubly linked list. The zero value is empty.
type List[T any] struct {
	front, back *Element[T]
	length      int
}

// Len returns the number of items.
func (l *List[T]) Len() int { return l.length }

// Front returns the first item of a list that is not empty.
func (l *List[T]) Front() T { return l.front.Value }

// PushBack appends value, in an element that is in no list.
func (l *List[T]) PushBack(e *Element[T], value T) {
	*e = Element[T]{Value: value, previous: l.back, linked: true}
	if l.back == nil {
		l.front = e
	} else {
		l.back.next = e
	}
	l.back = e
	l.length++
}

// Remove takes out an element of l. It does nothing to one that is in no list.
func (l *List[T]) Remove(e *Element[T]) {
	if !e.linked {
		return
	}
	if e.previous == nil {
		l.front = e.next
	} else {
		e.previous.next = e.next
	}
	if e.next == nil {
		l.back = e.previous
	} else {
		e.next.previous = e.previous
	}
	*e = Element[T]{}
	l.length--
}

// Take moves all items of other to the end of l.
func (l *List[T]) Take(other *List[T]) {
	if other.front == nil {
		return
	}
	if l.back == nil {
		l.front = other.front
	} else {
		l.back.next = other.front
		other.front.previous = l.back
	}
	l.back = other.back
	l.length += other.length
	*other = List[T]{}
}

// All yields the items from front to back. The loop may remove the current item, but no other.
func (l *List[T]) All(yield func(T) bool) {
	for e := l.front; e != nil; {
		next := e.next
		if !yield(e.Value) {
			return
		}
		e = next
	}
}

// PopFront removes and returns the first item of a list that is not empty.
func (l *List[T]) PopFront() T {
	value := l.front.Value
	l.Remove(l.front)
	return value
}
