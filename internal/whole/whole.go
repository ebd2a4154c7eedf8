// Package whole is arithmetic on whole numbers that are not negative.
package whole

// DivideUp returns n divided by size, rounded up: how many pieces of that size hold n.
func DivideUp[T int | int64 | uint64](n, size T) T { return n/size + min(n%size, 1) }

// RoundUp returns the least multiple of size that is not less than n.
func RoundUp[T int | int64 | uint64](n, size T) T { return DivideUp(n, size) * size }
