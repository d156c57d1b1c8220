// Under Wine 8, asking for TCP keep-alive fails the whole connection.
const { TCP } = process.binding('tcp_wrap');
TCP.prototype.setKeepAlive = () => 0;
