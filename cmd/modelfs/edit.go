package main

import "github.com/spf13/cobra"

type editFlags struct{}

func addEditFlags(*cobra.Command) *editFlags { return new(editFlags) }

// any reports whether an edit was asked for.
func (*editFlags) any() bool { return false }

// transform reads the @FILE values and makes paths absolute, so that the result still works in a
// daemon that has left the working directory. The result may run many times.
func (*editFlags) transform() (transform, error) { return chain(), nil }
