package migrate

var Discover = discover
