import sys

from gradgate._warm.server import serve

serve(sys.argv[1], sys.argv[2:])
