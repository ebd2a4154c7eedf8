package main

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

// mountHelperName is the name under which mount(8) runs the program for mount -t modelfs and fstab.
const mountHelperName = "mount.modelfs"

// genericMountOptions are those that mount(8) passes to every helper and that change nothing here:
// the mount is always ro, nosuid and nodev.
var genericMountOptions = []string{
	"ro", "rw", "defaults", "auto", "noauto", "nofail", "_netdev", "user", "users", "nouser", "suid", "nosuid",
	"dev", "nodev", "exec", "noexec", "atime", "noatime", "relatime", "nodiratime", "default_permissions",
}

// newMountHelperCommand turns the arguments of mount(8) into those of modelfs mount.
func newMountHelperCommand() *cobra.Command {
	cmd := &cobra.Command{Use: mountHelperName + " SOURCE DIR", Args: wants(cobra.ExactArgs(2))}
	options := cmd.Flags().StringSliceP("options", "o", nil,
		"the flags of modelfs mount, as in allow_other,view=npy")
	fake := cmd.Flags().BoolP("fake", "f", false, "do not mount")
	cmd.Flags().BoolP("no-mtab", "n", false, "ignored")
	cmd.Flags().BoolP("sloppy", "s", false, "ignored")
	cmd.Flags().BoolP("verbose", "v", false, "ignored")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		var flags []string
		for _, option := range *options {
			name, value, hasValue := strings.Cut(option, "=")
			if slices.Contains(genericMountOptions, name) || strings.HasPrefix(name, "x-") {
				continue
			}
			flag := "--" + strings.ReplaceAll(name, "_", "-")
			if hasValue {
				flag += "=" + value
			}
			flags = append(flags, flag)
		}
		mount := newMountCommand()
		err := mount.ParseFlags(flags)
		if err != nil || *fake {
			return err
		}
		return mount.RunE(mount, args)
	}
	return cmd
}
