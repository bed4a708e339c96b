// Package probe is nolinger's vocabulary: a [Spec] says what to probe, a
// [Result] says what one run found, and a [Tracker] turns results into a state
// by the kubelet's thresholds. It does no I/O and holds nothing to close.
//
// Package daemon runs specs.
package probe
