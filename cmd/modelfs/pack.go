package main

import "github.com/spf13/cobra"

func newPackCommand() *cobra.Command { return &cobra.Command{Use: "pack"} }
