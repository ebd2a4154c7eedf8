package main

import "github.com/spf13/cobra"

func newHashCommand() *cobra.Command { return &cobra.Command{Use: "hash"} }
