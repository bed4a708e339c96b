// Package sysctl reads the network settings of the calling thread's namespace. It writes none.
package sysctl

import (
	"fmt"
	"os"
	"strconv"
	"strings"
)

// Text reads a setting by its path under /proc/sys/net.
func Text(name string) (string, error) {
	text, err := os.ReadFile("/proc/sys/net/" + name)
	return strings.TrimSpace(string(text)), err
}

// Number is [Text] for a setting that is one number.
func Number(name string) (uint64, error) {
	text, err := Text(name)
	if err != nil {
		return 0, err
	}
	value, err := strconv.ParseUint(text, 10, 64)
	if err != nil {
		return 0, fmt.Errorf("%s: %w", name, err)
	}
	return value, nil
}
