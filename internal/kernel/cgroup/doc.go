// Package cgroup finds its way in the cgroup v2 tree, wherever that is mounted.
package cgroup
