// Package shielddemo shows the shield at work: in a lab with no ephemeral port left, a
// prober that dials as the kubelet does probes pods, with or without a daemon beside it.
//
// A program that calls [Run] must call [ServeLab] first thing in main.
package shielddemo
