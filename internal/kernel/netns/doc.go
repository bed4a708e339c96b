// Package netns deals with network namespaces, which belong to threads.
package netns
