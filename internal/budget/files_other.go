//go:build !linux

package budget

func limitFiles(int) error { return nil } // only Linux samples
