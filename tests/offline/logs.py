"""Small logs shared by the tests."""

import io

import jaxrl_tabular as jt

HEADER = "episode,state,reward,next_state,terminated\n"
A_B = HEADER + "1,A,0,B,false\n1,B,0,end,true\n" + "".join(f"{i},B,{int(i < 8)},end,true\n" for i in range(2, 9))
FOUR = HEADER + "".join(
    f"{i},s0,0,{fork},false\n{i},{fork},0,s3,false\n{i},s3,{reward},{end},true\n"
    for i, (fork, reward, end) in enumerate([("s1", 1, "s4")] * 3 + [("s2", -1, "s5")])
)
# Every column, a truncated episode, and an action never tried: left in Köln.
FULL = """episode,state,action,reward,next_state,terminated,truncated,behaviour_probability
a,NA,left,0.5,007,false,false,0.25
a,007,left,-1.25,None,true,false,0.5
b,NA,right,2,Köln,false,false,0.75
b,Köln,right,-3,007,false,true,0.5
c,007,right,4.5,None,true,false,0.5
"""


def read(text, **options):
    return jt.read_episodes(io.BytesIO(text.encode()), **options)
