// Package proof holds the tests of Firn's promise that nothing is lost: against a model, under
// injected faults and kills, and with many processes at once. They drive the command line.
//
// The quick forms run with all other tests. The long ones run with
//
//	go test -timeout 2h ./cmd/firn/internal/proof -long
package proof
